// A thread's private copies of frequent rows.
#include "backend/cpu/skipgram_hot_rows.h"
#include "support/files.h"

namespace weft {
namespace {

// Rows 1 and 2 are common words, and row 5 is the root of a tree.
class PrivateRows : public testing::Test {
 protected:
  float shared(Id row, int column = 0) const { return values[row * skipgram_row_multiple + column]; }

  std::vector<float> values = std::vector<float>(6 * skipgram_row_multiple, 1);
  const std::vector<float> spacing = {1e30F, 2, 20, 1e6, 1e6, 1};
  const Matrix table{{values.data(), 0}, 6, 3, skipgram_row_multiple};
  const HotRows::Limits limits{.spacing = 200, .rows = 6, .has_tree = true};
  HotRows first{table, {spacing.data(), 6}, 1, /*threads=*/4, limits},
      second{table, {spacing.data(), 6}, 1, 4, limits};
  const std::array<float, skipgram_row_multiple> first_column = {1};
};

TEST_F(PrivateRows, AreOnlyThoseAtTheEndsThatAreOftenUsed) {
  for (Id row = 1; row < 6; ++row) *first[row] += 1;
  EXPECT_THAT((std::array{shared(1), shared(2), shared(3), shared(4), shared(5)}),
              ElementsAre(1, 1, 2, 2, 1));
}

TEST_F(PrivateRows, SumSmallDeltasAndAverageLargeOnes) {
  for (HotRows* thread : {&first, &second}) {
    for (const Id row : {1, 2, 5}) *(*thread)[row] += 1;
  }
  for (HotRows* thread : {&first, &second, &first})
    thread->merge(/*centres=*/4, /*rate=*/0.25, first_column.data(), 1);
  EXPECT_EQ(shared(2), 3);
  EXPECT_EQ(shared(1), 1.5);
  EXPECT_EQ(shared(5), 1.5) << "no less than the mean of four threads";
  EXPECT_EQ(*first[2], 3);
}

TEST_F(PrivateRows, ScaleDownOnlyTheComponentAlongTheMeanInput) {
  for (HotRows* thread : {&first, &second}) {
    for (const int column : {0, 1}) (*thread)[1][column] += 1;
    thread->merge(/*centres=*/4, /*rate=*/0.25, first_column.data(), /*curvature_across=*/0.1F);
  }
  EXPECT_EQ(shared(1, 0), 1.5);
  EXPECT_EQ(shared(1, 1), 3);
}

TEST_F(PrivateRows, OfTheInputAreTheFirstUpToAFifthOfTheText) {
  const auto hot_rows = [&](const std::vector<float>& of_inputs) {
    SkipgramTask task;
    task.input = table;
    task.input_spacing = {of_inputs.data(), 6};
    const HotRows hot(table, task.input_spacing, 1, /*threads=*/16, hot_input_limits(task, 16));
    std::vector<Id> found;
    for (Id row = 1; row < 6; ++row) {
      if (hot.has(row)) found.push_back(row);
    }
    return found;
  };
  EXPECT_THAT(hot_rows({1e30F, 12, 12, 12, 12, 12}), ElementsAre(1, 2));
  EXPECT_THAT(hot_rows({1e30F, 100, 100, 100, 1e4, 1e4}), ElementsAre(1, 2, 3));
  EXPECT_THAT(hot_rows({1e30F, 2, 12, 12, 12, 12}), ElementsAre());
}

TEST_F(PrivateRows, OfATreeIncludeRarerOnesUnlessAThreadIsAlone) {
  const std::vector<float> of_outputs = {1e30F, 300, 1e6, 1e6, 300, 1};
  const Target step(5, true);
  const auto is_hot = [&](Id row, int threads, Index steps) {
    SkipgramTask task;
    task.output = table;
    task.paths = {&step, steps};
    return HotRows(table, {of_outputs.data(), 6}, 1, threads, hot_output_limits(task, threads)).has(row);
  };
  EXPECT_TRUE(is_hot(4, /*threads=*/2, /*steps=*/1));
  EXPECT_FALSE(is_hot(3, /*threads=*/2, /*steps=*/1));
  EXPECT_FALSE(is_hot(5, /*threads=*/1, /*steps=*/1));
  EXPECT_FALSE(is_hot(1, /*threads=*/2, /*steps=*/0));
}

TEST_F(PrivateRows, OfAChunkKeepTheUpdatesOfEachCopyAndOfOtherThreads) {
  float *const third = &values[3 * skipgram_row_multiple], *const fourth = third + skipgram_row_multiple;
  NegativeSampleCopies rows(/*capacity=*/2, table.stride());
  float *const one = rows.add(third), *const other = rows.add(third);
  EXPECT_EQ(rows.add(fourth), fourth) << "there is no room for it";
  rows.copy_in();
  *one += 2;
  *other += 4;
  *third += 8;
  EXPECT_EQ(*one, 3);
  for (int time = 0; time < 2; ++time) {
    rows.write_back();
    EXPECT_EQ(shared(3), 15);
  }
}

}  // namespace
}  // namespace weft
