// Runs any number of n-grams from the host through a model, a batch at a time.
#pragma once

#include <functional>

#include "cslm/network.h"

namespace weft {

struct Ngrams {
  // Adds one n-gram for each of the words of a line. `before` stands before the first: <s>, or no_word.
  void add_line(std::span<const Id> words, Id before, int width);

  Index size() const { return std::ssize(targets); }

  std::vector<Id> contexts, targets;
};

class Predictor {
 public:
  explicit Predictor(const CslmModel& model);

  // The loss of each is -ln P of its target.
  std::vector<Outcome> outcomes(const Ngrams& ngrams);

  // z of each target, which is near ln P in a model trained by NCE or self-normalisation.
  std::vector<Real> raw_scores(const Ngrams& ngrams);

  // Calls take(number of the n-gram, ln P of every word), from several threads.
  void distributions(const Ngrams& ngrams, const std::function<void(Index, std::span<const Real>)>& take);

  static constexpr Index largest_batch = 1024;

 private:
  // Calls body(number of the first n-gram, inputs of the output layer, targets) for each batch.
  void for_each_batch(const Ngrams& ngrams, Index scores_per_row,
                      const std::function<void(Index, ConstMatrix, Ids)>& body);

  const CslmModel& model_;
  Network network_;
  Buffer<Id> contexts_, targets_;
  Buffer<Outcome> outcomes_;
};

}  // namespace weft
