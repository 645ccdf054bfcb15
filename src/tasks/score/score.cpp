// Scores batches of lines under one model or several.
#include "tasks/score/score.h"

#include "decode/mixture.h"

namespace weft {

void ScoreOptions::check(const Scorer& scorer, std::string_view name, size_t models, int sources) const {
  if (unnormalized && !scorer.supports_unnormalized())
    throw UsageError("{}: this model was not trained with NCE or {}; leave out {}", name,
                     option_name("self-normalize"), option_name("unnormalized"));
  if (stream && !scorer.supports_streaming())
    throw UsageError("{}: only an LSTM language model carries its state from line to line; leave out {}",
                     name, option_name("stream"));
  if (per_word && models > 1 && scorer.uses_subwords())
    throw UsageError(
        "{}: this model scores pieces of words, so {} cannot put it beside another; give it alone", name,
        option_name("per-word"));
  if (scorer.sources() > 0 && scorer.sources() != sources) {
    throw UsageError(
        "{}: this model takes {} source{}, not {}; give {} once for each, in the order of training, with "
        "'none' for one that is absent",
        name, scorer.sources(), scorer.sources() == 1 ? "" : "s", sources, option_name("source"));
  }
}

void count_unknown_words(const Sentence& sentence, std::span<const SentenceScore> scores, UnknownRate& rate) {
  for (size_t i = 0; i < sentence.tokens.size(); ++i) {
    const auto knows = [i](const SentenceScore& score) {
      return i >= score.tokens.size() || score.tokens[i].is_known || !score.tokens[i].piece.empty();
    };
    rate.add(sentence.tokens[i], std::all_of(scores.begin(), scores.end(), knows));
  }
}

BatchScores::BatchScores(std::span<const std::unique_ptr<Scorer>> scorers, std::span<const InputLine> batch,
                         const ScoreOptions& options)
    : models_(scorers.size()), table_(batch.size() * models_) {
  for (size_t model = 0; model < models_; ++model) add(*scorers[model], model, batch, options);
}

BatchScores::BatchScores(Scorer& scorer, std::span<const InputLine> batch, const ScoreOptions& options)
    : models_(1), table_(batch.size()) {
  add(scorer, 0, batch, options);
}

void BatchScores::add(Scorer& scorer, size_t model, std::span<const InputLine> batch,
                      const ScoreOptions& options) {
  // A request is for lines that agree on <s> and </s>. A line's own count even where none are added.
  // A stream adds both, so it is one group and keeps its order.
  std::map<std::pair<bool, bool>, std::vector<size_t>> groups;
  for (size_t i = 0; i < batch.size(); ++i) {
    const bool are_text = scorer.reads_raw_text() && !batch[i].sentence.raw_text.empty();
    const SentenceMarkers own = are_text ? SentenceMarkers() : batch[i].markers;
    groups[{own.start || !options.no_start, options.next_words == 0 && (own.end || !options.no_end)}]
        .push_back(i);
  }
  for (const auto& [markers, lines] : groups) {
    std::vector<Sentence> sentences;
    for (const size_t line : lines) sentences.push_back(batch[line].sentence);
    const ScoreRequest request{.starts = markers.first,
                               .ends = markers.second,
                               .unnormalized = options.unnormalized,
                               .best_words = options.per_word,
                               .next_words = options.next_words,
                               .streams = options.stream && scorer.supports_streaming()};
    std::vector<SentenceScore> scores = scorer.score(sentences, request);
    if (options.shares_unknown()) share_unknown(scorer.unknown_type_count(), scores);
    for (size_t i = 0; i < scores.size(); ++i) table_[lines[i] * models_ + model] = std::move(scores[i]);
  }
}

std::string tune_mix(const Scorers& scorers, SentenceReader& text, const ScoreOptions& options) {
  const ScoreOptions plain{.unknowns = options.shares_unknown() ? Unknowns::shared : Unknowns::plain,
                           .no_start = options.no_start,
                           .no_end = options.no_end,
                           .stream = options.stream};
  if (std::ranges::all_of(scorers, &Scorer::reads_raw_text)) text.take_markers_as_text();
  MixtureTuner tuner(options.shares_unknown());
  for (std::span<const InputLine> batch; !(batch = text.next_batch(tokens_per_batch, 1)).empty();) {
    const BatchScores scores(scorers, batch, plain);
    for (size_t line = 0; line < batch.size(); ++line) tuner.add(scores.of_line(line));
  }
  if (tuner.empty())
    throw Error("{}: a text without tokens cannot tune a mixture; check that this is the right file",
                text.name());
  Names weights;
  for (const double weight : tuner.weights()) weights.push_back(fmt::format("{:.6g}", weight));
  return join_list(weights);
}

}  // namespace weft
