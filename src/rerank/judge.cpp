// Judges the hypotheses of an n-best list.
#include "rerank/judge.h"

#include "base/input_file.h"
#include "base/messages.h"
#include "rerank/bleu.h"
#include "rerank/chrf.h"
#include "rerank/word_error_rate.h"
#include "text/parallel_reader.h"

namespace weft {

std::string plain_hypothesis(std::string_view text) {
  std::string plain;
  for (const std::string_view word : words_of_hypothesis(text))
    plain.append(plain.empty() ? "" : " ").append(word);
  return plain;
}

void warn_of_missing_ids(std::span<const Index> ids, Index sentences, const std::string& list_name) {
  if (std::ssize(ids) == sentences) return;
  Index first = 0;
  while (first < std::ssize(ids) && ids[first] == first) ++first;
  warn(
      "{}: there is no hypothesis for {} of the {} sentences, first for the id {}, so they count as empty; "
      "check that the list is whole, and that any references are its own",
      list_name, sentences - std::ssize(ids), sentences, first);
}

Judge::Judge(const std::vector<std::string>& paths, const MetricOptions& options)
    : kind_(options.kind), metric_(make_metric(options)), name_(input_name(paths.front())) {
  for (ParallelReader in(paths, longest_judged_line); in.next();)
    references_.emplace_back(in.lines().begin(), in.lines().end());
}

void Judge::require_reference(const NbestReader& list) const {
  const Index id = list.entry().id;
  if (id < sentences()) return;
  throw list.file().error(
      "the id {} needs {} lines of references, but {} has {}; give a line for every sentence, counting ids "
      "from 0",
      id, id + 1, name_, sentences());
}

Statistics Judge::count(Index id, std::string_view hypothesis) {
  if (std::exchange(current_id_, id) != id)
    metric_->set_references(std::vector<std::string_view>(references_[id].begin(), references_[id].end()));
  return metric_->count(hypothesis);
}

double Judge::gain(const Statistics& sum) const {
  return metric_->score(sum) / (kind_ == MetricKind::wer ? -100 : 100);
}

double Judge::sentence_gain(Statistics sentence) const {
  if (kind_ == MetricKind::wer) return -sentence[WordErrorRate::edits];  // an empty reference has no rate
  for (size_t i = 1; kind_ == MetricKind::bleu && i < Bleu::order; ++i) {
    ++sentence[Bleu::matches + i];
    ++sentence[Bleu::totals + i];
  }
  return gain(sentence);
}

double Judge::reference_words(const Statistics& sum) const {
  constexpr double characters_per_word = 5;
  if (kind_ == MetricKind::chrf) return sum[Chrf::in_reference] / characters_per_word;
  return sum[kind_ == MetricKind::bleu ? Bleu::reference_length : WordErrorRate::reference_length];
}

}  // namespace weft
