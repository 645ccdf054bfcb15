// Which features of a training text get a row of the embedding, and the rows of each example.
#pragma once

#include "models/classifier/labelled_corpus.h"

namespace weft {

struct FeatureLimits {
  Index min_count = 1, max_features = std::numeric_limits<Index>::max();
};

class FeatureIndex {
 public:
  // Counts the features of `runs`, and prepares for the examples of `other_runs` too. A word that is
  // `pretrained` has a row however rare it is; if there are no other runs, even one that the text lacks.
  FeatureIndex(const LabelledCorpus& corpus, std::span<const ExampleRun> runs,
               std::span<const ExampleRun> other_runs, NgramFeatures ngrams, FeatureLimits limits,
               const WordTable& pretrained);

  // What one thread works in.
  struct Workspace {
    std::vector<Id> rows, buckets;
    std::vector<std::int32_t> hashes;
  };

  // Those whose mean is the example, as LabelPredictor would find them; they lie in the workspace. Each is
  // a row, but the word n-grams at the end are still ~bucket, since dropout saves most of their look-ups.
  std::span<Id> features_of(const LabelledExample& example, Workspace& workspace) const;

  // For an example whose features will soon be wanted.
  void prefetch(const LabelledExample& example) const;

  // Turns them all into rows. A bucket that has none gets zero_row().
  std::span<const Id> to_rows(std::span<Id> features) const;

  // Those that have a row, as ClassifierTables has them. One more row follows, which stays zero.
  WordTable words;
  std::vector<Index> word_counts;
  std::vector<Id> buckets;
  Id zero_row() const { return static_cast<Id>(words.size() + buckets.size()); }

  // The factor of each row's learning rate, which is 1 on average over the text.
  std::vector<float> rates;

  Index examples = 0;
  double features_per_example = 0, features_per_token = 0;

 private:
  static constexpr Index copied_at_once = 32;

  struct Counts;

  Counts count(const LabelledCorpus& corpus, std::span<const ExampleRun> runs);
  void choose_rows(const WordTable& all_words, const Counts& counts, FeatureLimits limits,
                   const WordTable& pretrained);
  void set_rates(const Counts& counts);

  NgramFeatures ngrams_;
  BucketRows bucket_rows_;

  // For each word of the corpus. Word w has rows_[starts_[w] .. starts_[w + 1]).
  std::vector<std::int32_t> hashes_;
  std::vector<Index> starts_;
  std::vector<Id> rows_;
};

}  // namespace weft
