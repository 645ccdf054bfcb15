// What all scorers and incremental decoders share.
#include "decode/scorer.h"

#include <numeric>

#include "backend/sampling.h"
#include "base/threads.h"
#include "decode/incremental_decoder.h"

namespace weft {
namespace {

std::vector<Id> allowed_words(const WordTable& vocabulary, std::span<const Id> banned) {
  std::vector<Id> words(vocabulary.size());
  std::iota(words.begin(), words.end(), 0);
  for (const Id word : banned) {
    if (word != no_word) words[word] = no_word;
  }
  const Id start = vocabulary.find(sentence_start);
  std::erase_if(words, [&](Id word) { return word == no_word || word == start; });
  return words;
}

}  // namespace

void share_unknown(Index unknown_words, std::span<SentenceScore> scores) {
  const double cost = std::log(static_cast<double>(unknown_words));
  for (SentenceScore& score : scores) {
    for (TokenScore& token : score.tokens) token.log_probability -= token.is_known ? 0 : cost;
  }
}

std::vector<DecoderState> MemberStates::combine(
    size_t members, const std::function<std::vector<DecoderState>(size_t)>& make) {
  const auto batch = std::make_shared<MemberStates>();
  for (size_t i = 0; i < members; ++i) batch->of_members.push_back(make(i));
  std::vector<DecoderState> states(batch->of_members.front().size());
  for (Id row = 0; row < std::ssize(states); ++row) states[row] = {.batch = batch, .row = row};
  return states;
}

std::vector<DecoderState> MemberStates::of(size_t member, DecoderStates states) {
  std::vector<DecoderState> own(states.size());
  for (size_t i = 0; i < own.size(); ++i)
    own[i] = static_cast<const MemberStates&>(*states[i].batch).of_members[member][states[i].row];
  return own;
}

std::vector<Id> IncrementalDecoder::encode(const Tokens& words) const {
  std::vector<Id> ids;
  for (const std::string_view word : words) {
    const Id id = is_sentence_marker(word) ? no_word : vocabulary().find(word);
    ids.push_back(id == no_word ? unk() : id);
  }
  return ids;
}

std::string IncrementalDecoder::decode(std::span<const Id> ids) const {
  Tokens words;
  for (const Id id : ids) words.push_back(vocabulary()[id]);
  return join_list(words, " ");
}

Index draw_word(std::span<const Id> words, std::span<const double> log_probabilities,
                const Sampling& sampling, std::uint64_t key) {
  double most = -HUGE_VAL;
  for (const double score : log_probabilities) most = std::max(most, score);
  std::vector<float> weights(words.size());
  for (size_t i = 0; i < words.size(); ++i)
    weights[i] = std::exp(static_cast<float>((log_probabilities[i] - most) / sampling.temperature));
  return run_race<float>(
      weights, [&](Index i) { return words[i]; }, sampling.top_p, key);
}

Candidates IncrementalDecoder::sample(DecoderStates states, std::span<const std::uint64_t> keys,
                                      const Sampling& sampling, std::span<const Id> banned) {
  constexpr size_t most_scores = size_t{1} << 20;
  const std::vector<Id> words = allowed_words(vocabulary(), banned);
  const size_t part = std::max<size_t>(most_scores / (words.size() + 1), 1);
  std::vector<Id> asked;
  for (size_t i = 0; i < std::min(part, states.size()); ++i)
    asked.insert(asked.end(), words.begin(), words.end());
  Candidates drawn{std::vector(states.size(), no_word), std::vector(states.size(), -HUGE_VAL)};
  for (size_t first = 0; first < states.size(); first += part) {
    const size_t rows = std::min(part, states.size() - first);
    const std::vector<double> scores =
        log_probabilities(states.subspan(first, rows), std::span(asked).first(rows * words.size()));
    parallel_for_each(static_cast<Index>(rows), /*grain=*/4, [&](Index row) {
      const std::span<const double> own = std::span(scores).subspan(row * words.size(), words.size());
      const Index at = draw_word(words, own, sampling, keys[first + row]);
      if (at < 0) return;
      drawn.words[first + row] = words[at];
      drawn.log_probabilities[first + row] = own[at];
    });
  }
  return drawn;
}

Candidates IncrementalDecoder::top_k(DecoderStates states, Index k, std::span<const Id> banned) {
  std::vector<Id> words = allowed_words(vocabulary(), banned);
  std::vector<Index> order(words.size());
  std::iota(order.begin(), order.end(), 0);
  const Index found = std::min(k, std::ssize(order));
  words.push_back(eos());

  Candidates best;
  for (const DecoderState& state : states) {
    const std::vector<double> scores = log_probabilities({&state, 1}, words);
    std::ranges::partial_sort(order, order.begin() + found, {},
                              [&](Index i) { return std::pair(-scores[i], i); });
    for (Index i = 0; i < k; ++i) {
      best.words.push_back(i < found ? words[order[i]] : no_word);
      best.log_probabilities.push_back(i < found ? scores[order[i]] : -HUGE_VAL);
    }
    best.words.push_back(words.back());
    best.log_probabilities.push_back(scores.back());
  }
  return best;
}

}  // namespace weft
