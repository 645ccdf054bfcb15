// Counts the features of a training text, prunes them, and gives each a row and a learning rate.
#include "models/classifier/feature_index.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "base/threads.h"

namespace weft {

struct FeatureIndex::Counts {
  struct Bucket {
    std::uint32_t of_words = 0, of_chars = 0;  // the two kinds of n-gram

    Index total() const { return Index{of_words} + of_chars; }
  };

  std::vector<Index> words;
  std::vector<Bucket> buckets;
};

FeatureIndex::FeatureIndex(const LabelledCorpus& corpus, std::span<const ExampleRun> runs,
                           std::span<const ExampleRun> other_runs, NgramFeatures ngrams, FeatureLimits limits,
                           const WordTable& pretrained)
    : ngrams_(ngrams) {
  const WordTable& all_words = corpus.words;
  for (Id word = 0; word < all_words.size(); ++word) hashes_.push_back(fasttext_hash(all_words[word]));
  Counts counts = count(corpus, runs);

  std::vector<bool> is_used(counts.words.begin(), counts.words.end());
  std::vector<Id> buffer;
  WordTable others;  // the pretrained words that these runs have
  const auto note_word = [&](std::string_view word) {
    if (pretrained.find(word) != no_word) others.insert(word);
  };
  for (const ExampleRun run : other_runs) {
    std::span<const Id> ids = corpus.ids(run, buffer);
    LabelledExample::take(ids).for_each_word([&](Id word) { is_used[word] = true; }, note_word);
  }

  // A word's list has a place for its own row, and then its buckets, which become rows once those are chosen.
  starts_ = {0};
  for (Id word = 0; word < all_words.size(); ++word) {
    if (is_used[word]) {
      note_word(all_words[word]);
      rows_.push_back(no_word);
      ngrams.chars.append_buckets(all_words[word], rows_);
    }
    for (Index i = starts_.back() + 1; i < std::ssize(rows_); ++i) {
      std::uint32_t& count = counts.buckets[rows_[i]].of_chars;
      count = static_cast<std::uint32_t>(std::min<Index>(count + counts.words[word], UINT32_MAX));
    }
    starts_.push_back(std::ssize(rows_));
  }
  choose_rows(all_words, counts, limits, other_runs.empty() ? pretrained : others);
  set_rates(counts);

  Index kept = 0;
  for (Id word = 0; word < all_words.size(); ++word) {
    const Index begin = std::exchange(starts_[word], kept), end = starts_[word + 1];
    if (begin == end) continue;
    if (const Id own = words.find(all_words[word]); own != no_word) rows_[kept++] = own;
    for (Index i = begin + 1; i < end; ++i) rows_[kept++] = bucket_rows_.find(rows_[i], zero_row());
  }
  starts_.back() = kept;
  rows_.resize(kept + copied_at_once);
}

// Without the character n-grams of the corpus's words.
FeatureIndex::Counts FeatureIndex::count(const LabelledCorpus& corpus, std::span<const ExampleRun> runs) {
  require_memory(static_cast<double>(ngrams_.chars.buckets) * sizeof(Counts::Bucket), "counting the n-grams",
                 "allow more memory, or fewer " + option_name("buckets"));
  Counts counts{std::vector<Index>(corpus.words.size()), std::vector<Counts::Bucket>(ngrams_.chars.buckets)};
  const auto add = [](auto& count, int more = 1) {
    std::atomic_ref(count).fetch_add(more, std::memory_order_relaxed);
  };
  parallel_for_ranges(std::ssize(runs), /*grain=*/1024, [&](Index first, Index end, int) {
    Workspace workspace;
    int seen = 0;
    const auto known = [&](Id word) {
      add(counts.words[word]);
      workspace.hashes.push_back(hashes_[word]);
    };
    const auto rare = [&](std::string_view word) {
      workspace.buckets.clear();
      ngrams_.chars.append_buckets(word, workspace.buckets);
      for (const Id bucket : workspace.buckets) add(counts.buckets[bucket].of_chars);
      workspace.hashes.push_back(fasttext_hash(word));
    };
    for (const ExampleRun run : runs.subspan(first, end - first)) {
      for (std::span<const Id> ids = corpus.ids(run, workspace.rows); !ids.empty(); ++seen) {
        workspace.hashes.clear();
        LabelledExample::take(ids).for_each_word(known, rare);
        for_each_word_ngram(workspace.hashes, ngrams_,
                            [&](Id bucket) { add(counts.buckets[bucket].of_words); });
      }
    }
    add(examples, seen);
  });
  return counts;
}

void FeatureIndex::choose_rows(const WordTable& all_words, const Counts& counts, FeatureLimits limits,
                               const WordTable& pretrained) {
  Index least = limits.min_count;
  if (limits.max_features < std::ssize(counts.words) + std::ssize(counts.buckets)) {
    std::vector<Index> all = counts.words;
    all[end_id] = std::numeric_limits<Index>::max();
    for (const Counts::Bucket bucket : counts.buckets) all.push_back(bucket.total());
    std::ranges::nth_element(all, all.begin() + limits.max_features, std::greater());
    least = std::max(least, all[limits.max_features] + 1);
  }
  for (Id word = 0; word < all_words.size(); ++word) {
    if (word != end_id && counts.words[word] < least) continue;
    words.insert(all_words[word]);
    word_counts.push_back(counts.words[word]);
  }
  for (Id bucket = 0; bucket < ngrams_.chars.buckets; ++bucket) {
    if (counts.buckets[bucket].total() >= least) buckets.push_back(bucket);
  }
  for (Id word = 0; word < pretrained.size() && zero_row() < limits.max_features; ++word)
    words.insert(pretrained[word]);
  word_counts.resize(words.size());
  bucket_rows_ = {buckets, ngrams_.chars.buckets, words.size()};
}

// A row is the sum of its updates, so its rate acts as the square of a feature's weight in TF-IDF would. A
// word has a dozen character n-grams that say much the same, so those get less.
void FeatureIndex::set_rates(const Counts& counts) {
  constexpr double idf_power = 2.5, char_weight = 0.2;
  double features = 0, weighted = 0;
  const auto add = [&](double of_words, double of_chars) {
    const double count = of_words + of_chars;
    const double idf = 1 + std::log1p(static_cast<double>(examples) / (count + 1));
    const double rate =
        std::pow(idf, idf_power) * (count > 0 ? (of_words + char_weight * of_chars) / count : 0);
    rates.push_back(static_cast<float>(rate));
    features += count;
    weighted += rate * count;
  };
  for (const Index count : word_counts) add(static_cast<double>(count), 0);
  for (const Id bucket : buckets) add(counts.buckets[bucket].of_words, counts.buckets[bucket].of_chars);
  for (float& rate : rates) rate *= static_cast<float>(features / weighted);
  rates.push_back(0);
  features_per_example = features / static_cast<double>(examples);
  features_per_token = features / std::accumulate(counts.words.begin(), counts.words.end(), 0.0);
}

void FeatureIndex::prefetch(const LabelledExample& example) const {
  constexpr size_t most_ids = 128;  // more would leave the cache before their use
  const auto known = [&](Id word) {
    __builtin_prefetch(&rows_[starts_[word]]);
    __builtin_prefetch(&rows_[starts_[word]] + copied_at_once / 2);
    __builtin_prefetch(&rows_[starts_[word]] + copied_at_once - 1);
  };
  if (example.tokens.size() <= most_ids) example.for_each_word(known, [](std::string_view) {});
}

std::span<Id> FeatureIndex::features_of(const LabelledExample& example, Workspace& workspace) const {
  std::vector<Id>& rows = workspace.rows;
  Index size = 0;
  const auto make_room = [&](Index more) {
    if (size + more > std::ssize(rows)) rows.resize(2 * (size + more));
  };
  const auto add = [&](Id feature) {
    make_room(1);
    rows[size++] = feature;
  };
  // A copy of a fixed length takes most words without a branch that could be mispredicted.
  const auto known = [&](Id word) {
    const Index begin = starts_[word], count = starts_[word + 1] - begin;
    make_room(count + copied_at_once);
    for (Index i = 0; i < count; i += copied_at_once)
      std::memcpy(&rows[size + i], &rows_[begin + i], copied_at_once * sizeof(Id));
    size += count;
    if (ngrams_.words > 1) workspace.hashes.push_back(hashes_[word]);
  };
  const auto rare = [&](std::string_view word) {
    if (const Id own = words.find(word); own != no_word) add(own);  // a pretrained one
    workspace.buckets.clear();
    ngrams_.chars.append_buckets(word, workspace.buckets);
    for (const Id bucket : workspace.buckets) add(bucket_rows_.find(bucket, zero_row()));
    workspace.hashes.push_back(fasttext_hash(word));
  };
  workspace.hashes.clear();
  example.for_each_word(known, rare);
  for_each_word_ngram(workspace.hashes, ngrams_, [&](Id bucket) { add(~bucket); });
  return std::span(rows).first(size);
}

std::span<const Id> FeatureIndex::to_rows(std::span<Id> features) const {
  const Id missing = zero_row();
  for (auto feature = features.rbegin(); feature != features.rend() && *feature < 0; ++feature)
    *feature = bucket_rows_.find(~*feature, missing);
  return features;
}

}  // namespace weft
