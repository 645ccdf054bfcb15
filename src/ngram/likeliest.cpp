// Finds the likeliest words after a history.
#include "ngram/likeliest.h"

#include <algorithm>

namespace weft {
namespace {

constexpr auto beats = [](const ScoredWord& a, const ScoredWord& b) { return a.beats(b); };

bool follows_longer_context(const NgramHistory& history, int length, Id word) {
  for (int longer = length + 1; longer <= history.length(); ++longer) {
    if (history.level_after(longer).find(history.context(longer), word) != no_node) return true;
  }
  return false;
}

}  // namespace

LikeliestWords::LikeliestWords(const BackoffModel& model, std::vector<bool> left_out)
    : left_out_(std::move(left_out)) {
  left_out_.resize(model.words().size());
  if (model.start() != no_word) left_out_[model.start()] = true;
  for (Id word = 0; word < model.words().size(); ++word) {
    if (!left_out_[word]) unigrams_.push_back({word, model.levels()[0].probabilities[word]});
  }
  std::sort(unigrams_.begin(), unigrams_.end(), beats);
}

// A word has its score from the longest context that it follows.
std::vector<ScoredWord> LikeliestWords::after(const NgramHistory& history, Index count) const {
  std::vector<ScoredWord> best;  // a heap, with the worst on top
  const auto has_chance = [&](ScoredWord offered) {
    return std::ssize(best) < count || offered.beats(best.front());
  };
  const auto offer = [&](ScoredWord offered, int length) {
    if (left_out_[offered.word] || follows_longer_context(history, length, offered.word)) return;
    best.push_back(offered);
    std::push_heap(best.begin(), best.end(), beats);
    if (std::ssize(best) <= count) return;
    std::pop_heap(best.begin(), best.end(), beats);
    best.pop_back();
  };

  double backoffs = 0;
  for (int length = history.length(); length > 0; backoffs += history.backoff(length--)) {
    const NgramLevel& level = history.level_after(length);
    const NodeRange range = level.after(history.context(length));
    for (Node node = range.begin; node < range.end; ++node) {
      const ScoredWord offered{level.words[node], backoffs + level.probabilities[node]};
      if (has_chance(offered)) offer(offered, length);
    }
  }
  for (ScoredWord offered : unigrams_) {
    offered.score += backoffs;
    if (!has_chance(offered)) break;
    offer(offered, 0);
  }
  std::sort_heap(best.begin(), best.end(), beats);
  return best;
}

}  // namespace weft
