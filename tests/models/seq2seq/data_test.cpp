// Which lines make the batches of an epoch.
#include "models/seq2seq/batches.h"

#include <set>

#include "support/files.h"

namespace weft {
namespace {

// Every word of row r is r + 1. The second source is absent from every fifth row.
ParallelText numbered_rows(Id rows) {
  ParallelText text{std::vector<Sequences>(3)};
  for (Id at = 0; at < 3 * rows; ++at) {
    std::vector<Id> ids(at % 15 == 1 ? 0 : 1 + random_bits(1, at) % 9, at / 3 + 1);
    ids.push_back(0);
    text.sides[at % 3].add(ids);
  }
  return text;
}

// With a memory, it is in a file.
ParallelCorpus corpus_of(const ParallelText& text, Index memory = 0) {
  std::vector<Index> tokens;
  for (const Sequences& side : text.sides) tokens.push_back(std::ssize(side.all()));
  return {rows_of(text), tokens, memory};
}

Index tokens_of(std::span<const Sequence> lines) {
  Index tokens = 0;
  for (const Sequence line : lines) tokens += std::ssize(line);
  return tokens;
}

std::vector<Id> ids_of(Sequence line) { return {line.begin(), line.end()}; }

TEST(TranslationBatches, TakeEachRowOnceAnEpochAndNeverHideAllSources) {
  const ParallelCorpus text = corpus_of(numbered_rows(203));
  const std::unique_ptr<Batches> batches = make_batches(text, {.lines = 10, .source_dropout = 0.5}, 7);
  std::vector<std::vector<Id>> orders(3);
  int hidden = 0;
  for (Index at = 0; at < 3 * batches->count(); ++at) {
    const Index turn = at / batches->count();
    const Minibatch lines = batches->take(1 + turn % 2, at % batches->count());
    EXPECT_LE(lines.targets.front().size() - lines.targets.back().size(), 1U);
    for (size_t i = 0; i < lines.targets.size(); ++i) {
      const Sequence first = lines.sources[2 * i], second = lines.sources[2 * i + 1];
      ASSERT_FALSE(first.empty() && second.empty());
      EXPECT_EQ((first.empty() ? second : first).front(),
                orders[turn].emplace_back(lines.targets[i].front()));
      hidden += first.empty() ? 1 : 0;
    }
  }
  EXPECT_EQ(orders[0].size(), 203U);
  EXPECT_EQ(std::set(orders[0].begin(), orders[0].end()).size(), 203U);
  EXPECT_NE(orders[0], orders[1]);
  EXPECT_EQ(orders[0], orders[2]);
  EXPECT_NEAR(hidden, 3 * 203 * 0.8 * 0.25, 35);
}

TEST(TranslationBatches, OfAStreamAreSegmentsOfEqualRows) {
  const ParallelCorpus text = corpus_of({{Sequences({1, 2, 0, 3, 4, 5, 0}, 0)}});
  const std::unique_ptr<Batches> batches = make_batches(text, {.lines = 2, .stream_steps = 2}, 0);
  ASSERT_EQ(batches->count(), 2);
  const Minibatch first = batches->take(1, 0), second = batches->take(1, 1);
  EXPECT_THAT(std::vector(first.targets[1].begin(), first.targets[1].end()), ElementsAre(3, 4));
  EXPECT_THAT(std::vector(second.targets[1].begin(), second.targets[1].end()), ElementsAre(5));
  EXPECT_THAT(first.first_inputs, ElementsAre(0, 0));
  EXPECT_THAT(second.first_inputs, ElementsAre(2, 4));
}

TEST(TranslationBatches, OfAStreamAreTheSameFromAFile) {
  const ParallelText text{{numbered_rows(500).sides.back()}};
  const ParallelCorpus held = corpus_of(text), stored = corpus_of(text, 4096);
  const Batching batching{.lines = 7, .stream_steps = 5};
  const std::unique_ptr<Batches> expected = make_batches(held, batching, 999),
                                 found = make_batches(stored, batching, 999);
  for (Index at = 3; at < 2 * expected->count(); ++at) {
    const Minibatch one = expected->take(1, at % expected->count()),
                    other = found->take(1, at % expected->count());
    ASSERT_EQ(one.first_inputs, other.first_inputs);
    for (int row = 0; row < 7; ++row) ASSERT_EQ(ids_of(one.targets[row]), ids_of(other.targets[row]));
  }
}

// Sampled at random, the sources of a batch would have a standard deviation of 35 tokens.
TEST(TranslationBatches, OfSoManyTokensAreNearlyEqualAndSoAreTheirHalves) {
  const ParallelCorpus corpus = corpus_of(numbered_rows(5000));
  const std::unique_ptr<Batches> batches = make_batches(corpus, {.tokens = 512}, 7);
  const double sources = static_cast<double>(tokens_of(batches->take(1, 0).sources));
  std::set<Id> rows;
  for (Index batch = 0; batch < batches->count(); ++batch) {
    const Minibatch lines = batches->take(1, batch);
    EXPECT_THAT(tokens_of(lines.targets), AllOf(testing::Le(512), testing::Ge(485)));
    EXPECT_NEAR(tokens_of(lines.sources), sources, 40);
    EXPECT_NEAR(tokens_of(std::span(lines.targets).first(lines.targets.size() / 2)), 250, 25);
    EXPECT_LE(tokens_of(lines.targets), tokens_of(batches->largest().targets));
    EXPECT_LE(tokens_of(lines.sources), tokens_of(batches->largest().sources));
    for (const Sequence line : lines.targets) EXPECT_TRUE(rows.insert(line.front()).second);
  }
  EXPECT_EQ(rows.size(), 5000U);
}

// The corpus takes 330 KB.
TEST(TranslationBatches, FromAFileGiveEachRowToOneRankAndMixTheWholeCorpus) {
  constexpr Id count = 5000;
  const ParallelText text = numbered_rows(count);
  const ParallelCorpus corpus = corpus_of(text, 32 << 10);
  for (const Batching& batching : {Batching{.lines = 50}, Batching{.tokens = 300}}) {
    for (const int ranks : {1, 3}) {
      std::set<Id> rows;
      for (int own = 0; own < ranks; ++own) {
        const std::unique_ptr<Batches> batches = make_batches(corpus, batching, 7, own, ranks);
        for (Index batch = 0; batch < batches->count(); ++batch) {
          const Minibatch lines = batches->take(2, batch);
          std::set<Id> fifths;
          for (size_t i = 0; i < lines.targets.size(); ++i) {
            const Id row = lines.targets[i].front() - 1;
            ASSERT_TRUE(rows.insert(row).second);
            ASSERT_EQ(ids_of(lines.sources[2 * i + 1]), ids_of(text.source(row, 1)));
            fifths.insert(5 * row / count);
          }
          EXPECT_TRUE(lines.targets.size() < 40 || fifths.size() >= 3) << batch;
          EXPECT_TRUE(batching.tokens > 0 || lines.targets.size() <= batches->largest().targets.size());
          if (batch != batches->count() / 2) continue;
          const std::unique_ptr<Batches> resumed = make_batches(corpus, batching, 7, own, ranks);
          EXPECT_EQ(ids_of(resumed->take(2, batch).targets.back()), ids_of(lines.targets.back()));
          EXPECT_NE(ids_of(resumed->take(3, batch).targets.back()), ids_of(lines.targets.back()));
        }
      }
      EXPECT_EQ(std::ssize(rows), count);
    }
  }
}

}  // namespace
}  // namespace weft
