// Scores a text under one model or several.
#include "score/score_text.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/progress.h"
#include "score/score_printer.h"

namespace weft {
namespace {

// Enough to keep a card busy, and to find many of a batch's contexts repeated.
constexpr Index batch_tokens = Index{1} << 16;

// Lines that one request can score.
struct Group {
  std::vector<Sentence> sentences;
  std::vector<size_t> places;  // in the batch
};

// Keyed by whether the lines start and end. A line's own marks count even where none are added.
// A stream adds both, so it is one group and keeps its order.
using Groups = std::map<std::pair<bool, bool>, Group>;

Groups group_by_marks(std::span<const InputLine> batch, const ScoreOptions& options) {
  Groups groups;
  for (size_t place = 0; place < batch.size(); ++place) {
    const InputLine& line = batch[place];
    const bool starts = line.marks.start || !options.no_start;
    const bool ends = options.next_words == 0 && (line.marks.end || !options.no_end);
    Group& group = groups[{starts, ends}];
    group.sentences.push_back(line.sentence);
    group.places.push_back(place);
  }
  return groups;
}

// <unk> stands for many words. If each got all of its probability, unknown words would beat rare ones.
void share_unknown(Index words, std::span<SentenceScore> scores) {
  const double cost = std::log(static_cast<double>(words));
  for (SentenceScore& score : scores) {
    for (TokenScore& token : score.tokens) token.log_probability -= token.is_known ? 0 : cost;
  }
}

// Line by line, and within a line model by model.
std::vector<SentenceScore> score_batch(std::span<const std::unique_ptr<Scorer>> scorers,
                                       std::span<const InputLine> batch, const ScoreOptions& options) {
  std::vector<SentenceScore> table(batch.size() * scorers.size());
  for (const auto& [marks, group] : group_by_marks(batch, options)) {
    const ScoreRequest request{.starts = marks.first,
                               .ends = marks.second,
                               .unnormalized = options.unnormalized,
                               .best_words = options.per_word,
                               .next_words = options.next_words,
                               .streams = options.stream};
    for (size_t model = 0; model < scorers.size(); ++model) {
      std::vector<SentenceScore> scores = scorers[model]->score(group.sentences, request);
      if (options.shares_unknown()) share_unknown(scorers[model]->unknown_words(), scores);
      for (size_t i = 0; i < scores.size(); ++i)
        table[group.places[i] * scorers.size() + model] = std::move(scores[i]);
    }
  }
  return table;
}

// Calls take(line, its score from each model) for each line.
template <class Take>
void score_lines(std::span<const std::unique_ptr<Scorer>> scorers, SentenceReader& text,
                 const ScoreOptions& options, OutputFile& out, const Take& take) {
  // A bar would be in the way of results on the terminal, and says nothing while the tool waits for input.
  const bool shows_results = !options.perplexity && out.name() == "stdout" && isatty(STDOUT_FILENO) != 0;
  Progress progress("scoring", text.total_bytes(), "bytes");
  for (;;) {
    const std::span<const InputLine> batch = text.next_batch(batch_tokens, Index{1} + options.next_words);
    if (batch.empty()) return;
    const std::vector<SentenceScore> table = score_batch(scorers, batch, options);
    for (size_t i = 0; i < batch.size(); ++i)
      take(batch[i], std::span(table).subspan(i * scorers.size(), scorers.size()));
    out.flush();
    if (!shows_results && !text.is_paused()) progress.update(text.bytes_read());
  }
}

}  // namespace

void score_text(std::span<const std::unique_ptr<Scorer>> scorers, SentenceReader& text,
                const ScoreOptions& options, OutputFile& out) {
  const bool pieces =
      std::any_of(scorers.begin(), scorers.end(), [](const auto& each) { return each->cuts_words(); });
  ScorePrinter printer(options, text.is_keyed(), pieces, out);
  std::vector<ScoreTally> tallies(scorers.size());
  score_lines(scorers, text, options, out, [&](const InputLine& line, std::span<const SentenceScore> scores) {
    if (!options.perplexity) return printer.print(line, scores);
    for (size_t model = 0; model < scores.size(); ++model) tallies[model].add(scores[model]);
  });
  if (!options.perplexity) return;
  if (tallies.front().tokens() == 0)
    throw Error("{}: a text without tokens has no perplexity; check that this is the right file",
                text.name());
  printer.print_perplexity(tallies);
}

}  // namespace weft
