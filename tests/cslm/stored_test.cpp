// What users have stored must open in every later release. tests/stored has a file of each format version,
// which must never be made again.
#include <sstream>

#include "support/backend.h"
#include "support/shell.h"

namespace weft {
namespace {

// The model is tied and has classes; the checkpoint is untied and has a full softmax.
TEST(StoredFiles, OfFormatVersion1StillGiveTheirScores) {
  SKIP_WITHOUT_DEVICE();
  std::istringstream scores(
      output_of("printf 'the cat sat\\na new word\\n' | "
                "weft-score -m tests/stored/cslm-1.weft -m tests/stored/cslm-1.weft.checkpoint"));
  for (const double expected : {-2.125596, -1.091933, -11.169607, -10.304086}) {
    double found = 0;
    ASSERT_TRUE(scores >> found);
    EXPECT_NEAR(found, expected, 1e-4);
  }
}

}  // namespace
}  // namespace weft
