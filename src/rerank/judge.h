// Holds the references of an n-best list, and judges its hypotheses by one metric.
#pragma once

#include <string>
#include <vector>

#include "rerank/metric.h"
#include "score/nbest_reader.h"

namespace weft {

// The words of a hypothesis as 1-best output has them: with single spaces and no phrase trace.
std::string plain_hypothesis(std::string_view text);

// Warns if fewer than `sentences` ids have hypotheses. `ids` are those that do, in order.
void warn_of_missing_ids(std::span<const Index> ids, Index sentences, const std::string& list_name);

// Threads may share the const functions.
class Judge {
 public:
  // Reads the references, in which line n + 1 belongs to the id n.
  Judge(const std::vector<std::string>& paths, const MetricOptions& options);

  Index sentences() const { return std::ssize(references_); }

  // Throws if the references end before the id of the list's entry.
  void require_reference(const NbestReader& list) const;

  // Fastest if the hypotheses of an id come one after the other.
  Statistics count(Index id, std::string_view hypothesis);

  // The metric from 0 to 1, or the word error rate below 0: higher is always better.
  double gain(const Statistics& sum) const;

  // The same for one sentence, where BLEU needs smoothing.
  double sentence_gain(Statistics sentence) const;

  // About how many words the references have.
  double reference_words(const Statistics& sum) const;

  std::string describe(const Statistics& sum) const { return metric_->describe(sum); }

 private:
  MetricKind kind_;
  std::unique_ptr<Metric> metric_;
  std::string name_;
  std::vector<std::vector<std::string>> references_;
  Index current_id_ = -1;
};

}  // namespace weft
