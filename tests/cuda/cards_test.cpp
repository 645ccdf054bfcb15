// The choice of a card.
#include "cards.h"

#include "support/backend.h"
#include "support/shell.h"

namespace weft {
namespace {

using CudaBuild = InFolder;

TEST_F(CudaBuild, TakesTheLeastUsedCardThenTheEmptiestThenTheFirst) {
  const auto card = [](int index, int utilisation, Index free) {
    return Card{.index = index, .name = "", .free_memory = free, .utilisation = utilisation};
  };
  EXPECT_EQ(least_used(std::vector{card(0, 90, 80), card(1, 10, 20), card(2, 50, 80)}).index, 1);
  EXPECT_EQ(least_used(std::vector{card(0, 0, 20), card(1, 0, 80), card(2, 0, 80)}).index, 1);
}

TEST_F(CudaBuild, ListsItsCardsAndRefusesAnAbsentOne) {
  SKIP_WITHOUT_DEVICE();
  EXPECT_THAT(output_of("weft-info"),
              AllOf(HasSubstr("card 0: "), HasSubstr("MB free, sm_"), HasSubstr("device: ")));
  EXPECT_TRUE(fails_with("weft-skipgram --device 99", 1, "there is no card 99"));
}

TEST_F(CudaBuild, NeedsACardOnlyToTrain) {
  EXPECT_TRUE(fails_with("weft-skipgram --device cpu", 1, "plain 'make'"));
  EXPECT_TRUE(fails_with("CUDA_VISIBLE_DEVICES= weft-skipgram", 1, "no usable card"));
  EXPECT_THAT(output_of("CUDA_VISIBLE_DEVICES= weft-info"), HasSubstr("device: no usable card"));
  EXPECT_EQ(output_of("echo a | CUDA_VISIBLE_DEVICES= weft-vocab --min-count 1"), "</s> 1\na 1\n");
}

}  // namespace
}  // namespace weft
