// The skip-gram and CBOW kernels against word2vec's algorithm, one pair of words at a time.
#include "backend/skipgram.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "base/threads.h"
#include "models/word2vec/model.h"
#include "support/backend.h"

namespace weft {
namespace {

using Row = std::vector<double>;
using Table = std::vector<Row>;

struct Problem {
  bool cbow = false, tree = false;
  int window = 5, negative = 5, size = 20, turns = 1, ngram_rows = 0;
  std::vector<Id> text{};
  std::vector<Index> counts{};
  std::vector<std::uint32_t> keep{};
  Table input{}, output{};
  std::vector<Index> part_starts{};
  std::vector<Id> parts{};
  float rate = 0, spacing = 1e9F;
  std::uint64_t key = 7;
  Index epoch_size = 0;
  int repeats = 1;  // of each chunk

  HuffmanPaths paths() const {
    return tree ? huffman_paths(counts, negative > 0 ? static_cast<Id>(counts.size()) : 0) : HuffmanPaths();
  }

  std::vector<AliasSlot> noise() const {
    std::vector<double> weights(counts.begin(), counts.end());
    weights[0] = 0;
    return make_alias_table(weights);
  }
};

// Shares only the random draws with the kernels, so that both see the same words.
class Reference {
 public:
  explicit Reference(Problem& problem) : p_(problem), tree_(problem.paths()), negatives_(problem.noise()) {
    draws_.negative = p_.negative;
    draws_.text = {p_.text.data(), std::ssize(p_.text)};
    draws_.keep = {p_.keep.data(), std::ssize(p_.keep)};
    draws_.noise = {negatives_.data(), std::ssize(negatives_)};
  }

  SkipgramStats train() {
    for (int turn = 0; turn < p_.turns * p_.repeats; ++turn) take_turn(turn % p_.turns);
    return stats_;
  }

 private:
  void take_turn(int turn) {
    std::vector<Centre> sentence;
    for (int position = 0; position < std::ssize(p_.text); ++position) {
      Centre centre{};
      if (draw_centre(draws_, p_.key, 0, position, centre) && centre.word != 0) sentence.push_back(centre);
      if (centre.word == 0 || sentence.size() == 1000) train(std::exchange(sentence, {}), turn);
    }
    train(sentence, turn);
  }

  void train(const std::vector<Centre>& sentence, int turn) {
    for (int i = turn; i < std::ssize(sentence); i += p_.turns) {
      const Index reach = p_.window == whole_sentence ? 1000 : 1 + pick(sentence[i].random, p_.window);
      std::vector<Id> context;
      for (Index j = std::max<Index>(0, i - reach); j <= std::min(std::ssize(sentence) - 1, i + reach); ++j) {
        if (j != i) context.push_back(sentence[j].word);
      }
      if (p_.cbow && !context.empty()) predict(sentence[i], context, 0);
      for (int k = 0; !p_.cbow && k < std::ssize(context); ++k) predict(sentence[i], {context[k]}, k / 10);
    }
  }

  std::vector<Id> rows_of(const std::vector<Id>& words) const {
    if (p_.parts.empty()) return words;
    std::vector<Id> rows;
    for (const Id word : words)
      rows.insert(rows.end(), p_.parts.begin() + p_.part_starts[word],
                  p_.parts.begin() + p_.part_starts[word + 1]);
    return rows;
  }

  void predict(Centre centre, const std::vector<Id>& words, int group) {
    const std::vector<Id> from = rows_of(words);
    Row h(p_.size), e(p_.size);
    for (const Id word : from) add(1.0 / static_cast<double>(from.size()), p_.input[word], h);
    if (p_.tree) {
      for (Index step = tree_.starts[centre.word]; step < tree_.starts[centre.word + 1]; ++step)
        learn(h, tree_.steps[step].row(), tree_.steps[step].label(), e);
    }
    if (p_.negative > 0) learn(h, centre.word, true, e);
    for (int k = 1; k <= p_.negative; ++k) {
      const Target noise = Targets(draws_, p_.key, centre, group)[k];
      if (noise.exists()) learn(h, noise.row(), false, e);
    }
    for (const Id word : from) add(1, e, p_.input[word]);
    ++stats_.predictions;
  }

  void learn(const Row& h, Id row, bool label, Row& e) {
    Row& v = p_.output[row];
    const double probability = 1 / (1 + std::exp(-std::inner_product(h.begin(), h.end(), v.begin(), 0.0)));
    const double g = p_.rate * ((label ? 1 : 0) - probability);
    add(g, v, e);
    add(g, h, v);
    stats_.loss -= std::log(label ? probability : 1 - probability);
    ++stats_.decisions;
  }

  static void add(double scale, const Row& from, Row& to) {
    for (size_t i = 0; i < to.size(); ++i) to[i] += scale * from[i];
  }

  Problem& p_;
  const HuffmanPaths tree_;
  const std::vector<AliasSlot> negatives_;
  SkipgramTask draws_;
  SkipgramStats stats_;
};

class DeviceTable {
 public:
  DeviceTable(const Table& table, Index size, float spacing)
      : size_(size), stride_(round_up(size, skipgram_row_multiple)) {
    std::vector<float> values(table.size() * stride_);
    for (size_t row = 0; row < table.size(); ++row)
      std::copy_n(table[row].begin(), size, &values[row * stride_]);
    values_ = Buffer<float>(values, "a table");
    spacing_ = Buffer<float>(std::vector<float>(table.size(), spacing), "spacing");
  }

  Matrix matrix() { return {values_.span(), spacing_.size(), size_, stride_}; }
  DeviceSpan<const float> spacing() const { return spacing_.span(); }

  void copy_to(Table& table) const {
    const std::vector<float> values = download(values_.span());
    for (size_t row = 0; row < table.size(); ++row) {
      std::copy_n(&values[row * stride_], size_, table[row].begin());
      for (Index pad = size_; pad < stride_; ++pad) ASSERT_EQ(values[row * stride_ + pad], 0) << "padding";
    }
  }

 private:
  Index size_, stride_;
  Buffer<float> values_, spacing_;
};

SkipgramStats train_on_device(Problem& p) {
  DeviceTable input(p.input, p.size, p.spacing), output(p.output, p.size, p.spacing);
  const HuffmanPaths tree = p.paths();
  const Buffer<Id> text(p.text, "text");
  const Buffer<std::uint32_t> keep(p.keep, "keep");
  const Buffer<AliasSlot> noise(p.noise(), "noise");
  const Buffer<Index> starts(tree.starts, "tree");
  const Buffer<Target> steps(tree.steps, "tree");
  const Buffer<Index> part_starts(p.part_starts, "parts");
  const Buffer<Id> parts(p.parts, "parts");
  std::vector<Chunk> turns(p.turns * p.repeats);
  for (int turn = 0; turn < std::ssize(turns); ++turn)
    turns[turn] = {0, static_cast<int>(p.text.size()), p.rate, turn % p.turns, p.turns};
  const Buffer<Chunk> chunks(turns, "chunks");
  const SkipgramStats stats =
      train_skipgram({p.cbow, p.window, p.negative, input.matrix(), output.matrix(), text.span(), keep.span(),
                      noise.span(), starts.span(), steps.span(), input.spacing(), output.spacing(),
                      part_starts.span(), parts.span(), p.epoch_size},
                     chunks.span(), p.key);
  input.copy_to(p.input);
  output.copy_to(p.output);
  return stats;
}

// Scores of about 1 put the sigmoid on its slope. The text has empty and one-word lines, words that repeat
// within a window, and no line end at its end.
Problem with_random_data(Problem p, Index tokens = 150, Index line_length = 12) {
  constexpr Id words = 90;
  const auto range = static_cast<float>(std::sqrt(3 / std::sqrt(p.size)));
  std::uint64_t draws = 0;
  const auto random_table = [&](Index rows) {
    Table table(rows, Row(p.size));
    for (Row& row : table)
      std::generate(row.begin(), row.end(), [&] { return uniform(random_bits(1, draws++), range); });
    return table;
  };
  p.input = random_table(words + p.ngram_rows);
  p.output = random_table((p.negative > 0 ? words : 0) + (p.tree ? words - 1 : 0));
  for (Id word = 0; word < words; ++word) {
    p.counts.push_back(1 + 3000 / (1 + word * word));
    p.keep.push_back(threshold_for(word < 10 ? 0.5 : 1));
  }
  if (p.ngram_rows > 0) p.part_starts = {0};
  for (Id word = 0; word < words && p.ngram_rows > 0; ++word) {  // from no n-grams to 20, which may repeat
    p.parts.push_back(word);
    for (int i = 0; i < word % 21; ++i)
      p.parts.push_back(words + static_cast<Id>(random_bits(3, draws++) % p.ngram_rows));
    p.part_starts.push_back(std::ssize(p.parts));
  }
  p.text = {0, 0, 50, 0};
  while (std::ssize(p.text) < tokens) {
    const std::uint64_t bits = random_bits(2, draws++);
    p.text.push_back(bits % line_length == 0 ? 0 : 1 + static_cast<Id>(pick(high_half(bits), words - 1)));
  }
  p.text.push_back(3);
  p.rate = 5e-4F / std::sqrt(static_cast<float>(p.size));
  return p;
}

// The kernels update many pairs at once, which differs from the reference in the second order of the rate.
// `slack` allows for that and for rounding: it is a tenth of what one pair typically moves a row by.
void expect_same_changes(const Table& start, const Table& found, const Table& expected, double slack) {
  for (size_t row = 0; row < start.size(); ++row) {
    double error = 0, delta = 0;
    for (size_t i = 0; i < start[row].size(); ++i) {
      error += std::pow(found[row][i] - expected[row][i], 2);
      delta += std::pow(expected[row][i] - start[row][i], 2);
    }
    ASSERT_LE(std::sqrt(error), delta > 0 ? 0.01 * std::sqrt(delta) + slack : 0) << "row " << row;
  }
}

// For problems in which many pairs share rows, which makes the second order larger.
Problem with_lower_rate(Problem p) {
  p.rate /= p.size < 100 ? 8 : p.size < 1000 ? 4 : 2;  // a long row's updates are close to its rounding
  return p;
}

void expect_agreement(const Problem& start) {
  SCOPED_TRACE(fmt::format("cbow {}, tree {}, negative {}, window {}, size {}", start.cbow, start.tree,
                           start.negative, start.window, start.size));
  Problem expected = start;
  const SkipgramStats expected_stats = Reference(expected).train();
  ASSERT_GT(expected_stats.predictions, 50);
  for_each_kernel_set([&] {
    Problem found = start;
    const SkipgramStats stats = train_on_device(found);
    EXPECT_EQ(stats.predictions, expected_stats.predictions);
    EXPECT_EQ(stats.decisions, expected_stats.decisions);
    EXPECT_NEAR(stats.loss, expected_stats.loss, 2e-3 * expected_stats.loss);
    const double slack = 0.06 * start.rate * std::pow(start.size, 0.25);
    expect_same_changes(start.input, found.input, expected.input, slack);
    expect_same_changes(start.output, found.output, expected.output, slack);
  });
}

TEST(SkipgramReference, GivesTheValuesOfWord2vecWithATrueSigmoid) {
  for (const bool cbow : {false, true}) {
    Problem p{.cbow = cbow, .tree = true, .window = 1, .negative = 0, .size = 2};
    p.text = {1, 2, 1, 3, 0, 2, 1, 4, 5, 0, 1, 3, 2, 1, 0};
    p.counts = {3, 5, 3, 2, 1, 1};
    p.keep.assign(6, threshold_for(1));
    p.rate = 0.5;
    p.input = p.output = Table(6, Row(2));
    std::uint64_t state = 1;  // word2vec's generator and start
    for (Row& row : p.input) {
      for (double& value : row)
        value = (static_cast<double>((state = state * 25214903917 + 11) & 0xFFFF) / 65536 - 0.5) / 2;
    }
    Reference(p).train();
    const Row a = cbow ? Row{-0.377131, -0.384971} : Row{-0.426665, -0.459264};
    const Row e = cbow ? Row{-0.233437, 0.029875} : Row{-0.307204, -0.054148};
    for (const int i : {0, 1}) {
      EXPECT_NEAR(p.input[1][i], a[i], 1e-6);
      EXPECT_NEAR(p.input[5][i], e[i], 1e-6);
    }
  }
}

class SkipgramKernel : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { SKIP_WITHOUT_DEVICE(); }
  const bool cbow = GetParam();
};

INSTANTIATE_TEST_SUITE_P(Model, SkipgramKernel, testing::Bool(),
                         [](const auto& each) { return each.param ? "Cbow" : "Skipgram"; });

TEST_P(SkipgramKernel, MatchesTheReferenceAtAnySize) {
  // Either side of each vector width, of a warp's 128 columns, and of what fits in a GPU's shared memory.
  for (const int size : {1, 3, 8, 17, 100, 128, 129, 300, 1000, 1540})
    expect_agreement(with_random_data({.cbow = cbow, .size = size}, 100));
}

TEST_P(SkipgramKernel, MatchesTheReferenceWithAnyLoss) {
  for (const int negative : {1, 2, 3, 4, 6, 7, 8, 15})
    expect_agreement(with_random_data({.cbow = cbow, .negative = negative}));
  for (const int negative : {0, 5})
    expect_agreement(with_random_data({.cbow = cbow, .tree = true, .negative = negative}));
}

TEST_P(SkipgramKernel, MatchesTheReferenceWithAnyWindow) {
  for (const int window : {1, 2, 6, 15, 40, 2000000000, whole_sentence})
    expect_agreement(with_lower_rate(with_random_data({.cbow = cbow, .window = window}, 150, 30)));
}

TEST_P(SkipgramKernel, MatchesTheReferenceWithCharacterNgrams) {
  expect_agreement(with_lower_rate(with_random_data({.cbow = cbow, .size = 3, .ngram_rows = 300}, 100)));
  for (const int size : {100, 129, 1540})
    expect_agreement(with_random_data({.cbow = cbow, .size = size, .ngram_rows = 300}, 100));
  for (const int window : {1, 8, 20, whole_sentence})
    expect_agreement(
        with_lower_rate(with_random_data({.cbow = cbow, .window = window, .ngram_rows = 300}, 200, 80)));
  set_thread_count(1);
  expect_agreement(with_random_data({.cbow = cbow, .window = 1, .turns = 25, .ngram_rows = 300}, 200, 80));
  set_thread_count(usable_cores());
}

// One thread, because threads may lose each other's changes.
TEST_P(SkipgramKernel, TrainsEachCentreOnceWhenChunksTakeTurns) {
  set_thread_count(1);
  for (const int window : {2, whole_sentence})
    expect_agreement(with_lower_rate(with_random_data({.cbow = cbow, .window = window, .turns = 3})));
  set_thread_count(usable_cores());
}

TEST_P(SkipgramKernel, CutsALongLineIntoSentencesOfAThousandWords) {
  expect_agreement(with_random_data({.cbow = cbow, .window = 2, .size = 8}, 2300, 1000000));
}

// The text is long enough for several blocks. At a rate of 0 their order cannot matter.
TEST_P(SkipgramKernel, SharesTheChunksAmongBlocksAndSumsTheirLosses) {
  Problem p = with_random_data({.cbow = cbow, .size = 8, .turns = 9}, 9000);
  p.rate = 0;
  expect_agreement(p);
}

// In a large corpus the warps of a GPU's block share one warp's negative samples. Those are the reference's
// too if all have the same chunk, or if there is only one word to draw. On an H100, size 1000 is too long to
// share them, and size 1200 has its tiles in global memory.
TEST_P(SkipgramKernel, MatchesTheReferenceWhereChunksShareNegatives) {
  if (device_is_host()) GTEST_SKIP() << "only a GPU shares them";
  for (const Problem& kind :
       {Problem{}, Problem{.tree = true, .window = 12, .negative = 3, .ngram_rows = 300},
        Problem{.window = whole_sentence, .negative = 2, .size = 128},
        Problem{.window = 1, .negative = 2, .size = 1000},
        Problem{.window = 1, .negative = 4, .size = 1200}}) {
    Problem p = kind;
    p.cbow = cbow;
    p.epoch_size = 1 << 20;
    p = with_lower_rate(with_random_data(p, 100, 20));
    p.repeats = 5;
    expect_agreement(p);
    p.repeats = 1;
    p.turns = 6;
    std::fill(p.counts.begin() + 2, p.counts.end(), 0);
    expect_agreement(p);
  }
}

// One chunk, so that no other thread races with the one that trains it. At the first spacing the output rows
// and some input rows are hot; at the second only the latter, and at the third neither. In these two the
// negative samples have copies for the chunk. A tree would make the output rows hot in them too.
TEST_P(SkipgramKernel, MatchesTheReferenceOnAThreadsCopiesOfRows) {
  if (!device_is_host()) GTEST_SKIP() << "only CPU threads copy rows";
  set_thread_count(2);
  for (const float spacing : {50.0F, 100.0F, 200.0F}) {
    const Problem kind{.cbow = cbow, .tree = spacing == 50, .spacing = spacing, .epoch_size = 1 << 20};
    expect_agreement(with_lower_rate(with_random_data(kind, /*tokens=*/600)));
  }
  set_thread_count(usable_cores());
}

// The CPU scales only the merges of several threads, and a text this short gets one.
TEST_P(SkipgramKernel, CapsTheRateOfFrequentRowsOnlyOnAGpu) {
  for (const int ngram_rows : {0, 300}) {
    Problem start = with_random_data({.cbow = cbow, .ngram_rows = ngram_rows});
    start.spacing = 1e-30F;
    Problem found = start;
    train_on_device(found);
    EXPECT_EQ(found.input == start.input, !device_is_host());
    EXPECT_EQ(found.output == start.output, !device_is_host());
  }
}

TEST(SkipgramLoss, IsTheLogisticLossAndItsSlopeEvenAtExtremes) {
  for (const float score : {-1e30F, -100.0F, -6.0F, -0.5F, 0.0F, 0.01F, 3.0F, 100.0F}) {
    const LogisticLoss<float> yes = logistic_loss(score, 1.0F), no = logistic_loss(-score, -1.0F);
    const double loss = score < -50 ? -score : std::log1p(std::exp(-score));
    EXPECT_NEAR(yes.error, 1 / (1 + std::exp(double{score})), 1e-6);
    EXPECT_NEAR(yes.loss, loss, 2e-5 * std::max(1.0, loss));
    EXPECT_EQ(no.error, -yes.error);
    EXPECT_EQ(no.loss, yes.loss);
  }
  EXPECT_TRUE(std::isnan(logistic_loss(NAN, 1.0F).loss));
}

}  // namespace
}  // namespace weft
