// The fused output layer, against a plain log-softmax and a sort.
#include "backend/output_softmax.h"

#include "support/matrices.h"

namespace weft {
namespace {

using FusedOutput = OnDevice;

// Every third word is banned, and the rows ask for no word, one or two.
void expect_fused_output_matches(Index rows, Index words, Index k, float range) {
  SCOPED_TRACE(testing::Message() << rows << " rows, " << words << " words, k = " << k);
  constexpr Index size = 8;
  TestMatrix x(rows, size, range, /*gap=*/0), w(words, size, 1, /*gap=*/0);
  std::vector<Real> bans(words);
  for (Index word = 0; word < words; word += 3) bans[word] = -INFINITY;
  std::vector<Id> starts = {0}, asked;
  for (Index row = 0; row < rows; ++row) {
    if (row % 3 != 1) asked.push_back(static_cast<Id>(words - 1));
    if (row % 3 == 0) asked.push_back(static_cast<Id>(row * 1024 % words));
    starts.push_back(static_cast<Id>(asked.size()));
  }
  Buffer<Real> picked(std::ssize(asked), "a test"), best_values(rows * k, "a test");
  Buffer<Id> best(rows * k, "a test");
  output_softmax(PackedWeight(w.matrix(), ComputeType::float32), {x.matrix(),
                                                                  on_device(starts).span(),
                                                                  on_device(asked).span(),
                                                                  picked.span(),
                                                                  on_device(bans).span(),
                                                                  {best.span(), rows, k, k},
                                                                  {best_values.span(), rows, k, k}});

  const std::vector<Real> found = download(picked.span()), found_best = download(best_values.span());
  const std::vector<Id> found_words = download(best.span());
  const double tolerance = 1e-5 * std::max(range, 1.0F);
  for (Index row = 0; row < rows; row += 1 + rows / 12) {
    std::vector<double> z(words), allowed;
    double sum = 0;
    for (Index word = 0; word < words; ++word) {
      for (Index i = 0; i < size; ++i) z[word] += x(row, i) * w(word, i);
      sum += std::exp(z[word]);
      if (bans[word] == 0) allowed.push_back(z[word]);
    }
    for (Id i = starts[row]; i < starts[row + 1]; ++i)
      EXPECT_NEAR(found[i], z[asked[i]] - std::log(sum), tolerance);
    std::ranges::sort(allowed, std::greater());
    for (Index i = 0; i < k; ++i) {
      const Id word = found_words[row * k + i];
      ASSERT_EQ(word == no_word, i >= std::ssize(allowed));
      EXPECT_NEAR(found_best[row * k + i], word == no_word ? 0 : allowed[i] - std::log(sum), tolerance);
      if (word == no_word) continue;
      EXPECT_EQ(bans[word], 0);
      EXPECT_NEAR(z[word], allowed[i], tolerance);
    }
  }
}

TEST_F(FusedOutput, GivesTheWordsAskedForAndTheTopK) {
  for_each_kernel_set([] {
    expect_fused_output_matches(1, 1, 0, 1);
    expect_fused_output_matches(3, 7, 9, 1);        // fewer words than k
    expect_fused_output_matches(40, 2500, 5, 60);   // few rows; logits whose exponential overflows a float
    expect_fused_output_matches(401, 1025, 40, 1);  // several blocks of rows, and of words
  });
}

TEST_F(FusedOutput, GivesATieToTheLowerWord) {
  constexpr Index words = 1100;
  const PackedWeight same_rows(words, 8, ComputeType::float32,
                               [](Index, Real* row) { std::fill_n(row, 8, 0); });
  Buffer<Id> best(3, "a test");
  Buffer<Real> values(3, "a test");
  output_softmax(same_rows, {TestMatrix(1, 8, 1, /*gap=*/0).matrix(),
                             on_device<Id>({0, 0}).span(),
                             {},
                             {},
                             {},
                             {best.span(), 1, 3, 3},
                             {values.span(), 1, 3, 3}});
  EXPECT_EQ(download(best.span()), (std::vector<Id>{0, 1, 2}));
  EXPECT_NEAR(download(values.span())[2], -std::log(words), 1e-5);
}

}  // namespace
}  // namespace weft
