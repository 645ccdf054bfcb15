// Ancestral sampling. The live samples of all sentences are the rows of one batch.
#include "decode/sampler.h"

#include <algorithm>
#include <array>

#include "backend/sampling.h"

namespace weft {
namespace {

struct LiveSample {
  Hypothesis* hypothesis;
  LengthLimits limits;
  std::uint64_t key;
  DecoderState state;
};

enum class Ending { banned, allowed, forced };

class Sampler {
 public:
  Sampler(IncrementalDecoder& decoder, const SearchSettings& search, const SamplerSettings& settings)
      : decoder_(decoder),
        search_(search),
        sampling_{settings.temperature, settings.top_p},
        k_(settings.top_k < decoder.vocabulary().size() ? settings.top_k : 0) {
    banned_with_eos_.push_back(eos_);
  }

  void run(std::vector<LiveSample> live) {
    while (!live.empty()) {
      std::array<std::vector<LiveSample>, 3> by_ending;
      for (LiveSample& each : live)
        by_ending[static_cast<size_t>(ending_of(each))].push_back(std::move(each));
      live.clear();
      std::vector<DecoderState> parents;
      std::vector<Id> words;
      for (const Ending ending : {Ending::banned, Ending::allowed, Ending::forced})
        extend(by_ending[static_cast<size_t>(ending)], ending, live, parents, words);
      for (size_t row = 0; DecoderState & state : decoder_.advance(parents, words))
        live[row++].state = std::move(state);
    }
  }

 private:
  Ending ending_of(const LiveSample& sample) const {
    const std::vector<Id>& words = sample.hypothesis->words;
    if (words.size() >= sample.limits.most) return Ending::forced;
    const bool is_blank =
        !words.empty() && std::ranges::all_of(words, [&](Id id) { return id == search_.blank; });
    return words.size() < sample.limits.least || is_blank ? Ending::banned : Ending::allowed;
  }

  // Adds a word to each sample, and lists those that stay live.
  void extend(std::span<LiveSample> samples, Ending ending, std::vector<LiveSample>& live,
              std::vector<DecoderState>& parents, std::vector<Id>& words) {
    if (samples.empty()) return;
    std::vector<DecoderState> states;
    std::vector<std::uint64_t> keys;
    for (LiveSample& each : samples) {
      states.push_back(std::move(each.state));
      keys.push_back(random_bits(each.key, each.hypothesis->words.size()));
    }
    const std::span<const Id> banned = ending == Ending::banned ? banned_with_eos_ : search_.banned;
    const bool takes_top_k = ending != Ending::forced && k_ > 0;
    const Candidates found = ending == Ending::forced
                                 ? decoder_.candidates(states, std::vector(states.size(), eos_))
                             : takes_top_k ? decoder_.top_k(states, k_, banned)
                                           : decoder_.sample(states, keys, sampling_, banned);
    const std::vector<Id> aligned = search_.aligns ? decoder_.alignments(states) : std::vector<Id>();
    for (size_t row = 0; row < samples.size(); ++row) {
      const size_t at = takes_top_k ? draw_from_top_k(found, row * (k_ + 1), keys[row]) : row;
      const Id word = found.words[at];
      Hypothesis& hypothesis = *samples[row].hypothesis;
      hypothesis.add_scores(found, at);
      const size_t tokens = hypothesis.words.size() + 1;
      if (word != eos_) hypothesis.words.push_back(word);
      if (word != eos_ && !aligned.empty()) hypothesis.aligned.push_back(aligned[row]);
      if (word == eos_ || search_.is_line_end(word)) {
        if (hypothesis.of_members.empty()) hypothesis.of_members = {hypothesis.score};
        hypothesis.scored_tokens = tokens;
        hypothesis.score = search_.rank(hypothesis.score, tokens);
      } else {
        live.push_back(std::move(samples[row]));
        parents.push_back(std::move(states[row]));
        words.push_back(word);
      }
    }
  }

  size_t draw_from_top_k(const Candidates& best, size_t first, std::uint64_t key) const {
    std::span<const Id> words = std::span(best.words).subspan(first, k_);
    words = {words.begin(), std::ranges::find(words, no_word)};
    const Index at =
        draw_word(words, std::span(best.log_probabilities).subspan(first, words.size()), sampling_, key);
    if (at < 0) throw scores_not_finite();
    return first + at;
  }

  IncrementalDecoder& decoder_;
  const SearchSettings& search_;
  const Sampling sampling_;
  const Index k_;
  const Id eos_ = decoder_.eos();
  std::vector<Id> banned_with_eos_ = search_.banned;
};

}  // namespace

std::vector<std::vector<Hypothesis>> sample_sentences(
    IncrementalDecoder& decoder, std::vector<DecoderState> starts, std::span<const Index> source_lengths,
    std::span<const std::uint64_t> keys, const SearchSettings& search, const SamplerSettings& settings,
    std::span<const Constraints> constraints) {
  const std::vector<Hypothesis> prefixes =
      force_prefixes(decoder, starts, constraints, /*scores=*/true, search.aligns);
  std::vector<std::vector<Hypothesis>> results(starts.size());
  std::vector<LiveSample> live;
  for (size_t i = 0; i < starts.size(); ++i) {
    results[i].assign(search.beam, prefixes[i]);
    const LengthLimits limits(search, source_lengths[i], prefixes[i].words.size());
    for (int number = 0; number < search.beam; ++number)
      live.push_back({&results[i][number], limits, random_bits(keys[i], number), starts[i]});
  }
  starts.clear();
  Sampler(decoder, search, settings).run(std::move(live));
  for (std::vector<Hypothesis>& each : results)
    std::ranges::stable_sort(each, std::greater(), &Hypothesis::score);
  return results;
}

}  // namespace weft
