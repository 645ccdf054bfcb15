// The defaults that follow from the sizes of the network and the text.
#include "models/cslm/setup.h"

#include <gtest/gtest.h>

namespace weft {
namespace {

TEST(CslmDropout, RisesNoFurtherForANetworkLargerThanTheDefault) {
  constexpr double default_weights = 1'835'008, penn_treebank = 929'589;
  for (const double weights : {default_weights, 4 * default_weights}) {
    EXPECT_EQ(extra_dropout(weights, penn_treebank, 20), 0);
    EXPECT_NEAR(extra_dropout(weights, default_weights / 8, 20), 0.16, 1e-12);
  }
}

}  // namespace
}  // namespace weft
