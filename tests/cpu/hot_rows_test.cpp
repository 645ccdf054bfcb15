// A thread's own copies of the commonest rows.
#include "base/machine.h"
#include "base/threads.h"
#include "cpu/skipgram_hot_rows.h"
#include "support/files.h"

namespace weft {
namespace {

// Rows 1 and 2 are common words, and row 5 is the root of a tree.
class OwnRows : public testing::Test {
 protected:
  OwnRows() { set_thread_count(4); }
  ~OwnRows() override { set_thread_count(usable_cores()); }

  float shared(Id row) const { return values[row * skipgram_row_multiple]; }

  std::vector<float> values = std::vector<float>(6 * skipgram_row_multiple, 1);
  const std::vector<float> spacing = {1e30F, 2, 20, 1e6, 1e6, 1};
  const Matrix table{{values.data(), 0}, 6, 3, skipgram_row_multiple};
  HotRows first{table, {spacing.data(), 6}, 1}, second{table, {spacing.data(), 6}, 1};
};

TEST_F(OwnRows, AreOnlyThoseAtTheEndsThatAreOftenUsed) {
  for (Id row = 1; row < 6; ++row) *first[row] += 1;
  EXPECT_THAT((std::array{shared(1), shared(2), shared(3), shared(4), shared(5)}),
              ElementsAre(1, 1, 2, 2, 1));
}

TEST_F(OwnRows, AddUpSmallMovesAndAverageLargeOnes) {
  for (HotRows* thread : {&first, &second}) {
    for (const Id row : {1, 2, 5}) *(*thread)[row] += 1;
  }
  for (HotRows* thread : {&first, &second, &first}) thread->merge(/*centres=*/4, /*rate=*/0.25);
  EXPECT_EQ(shared(2), 3);
  EXPECT_EQ(shared(1), 1.5);
  EXPECT_EQ(shared(5), 1.5) << "no less than the mean of four threads";
  EXPECT_EQ(*first[2], 3);
}

}  // namespace
}  // namespace weft
