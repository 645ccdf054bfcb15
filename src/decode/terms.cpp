// Follows the required terms through a hypothesis.
#include "decode/terms.h"

#include <algorithm>

namespace weft {

RequiredTerms::RequiredTerms(std::span<const std::vector<Id>> terms, const std::vector<bool>& continues_word)
    : continues_word_(&continues_word) {
  for (const std::vector<Id>& words : terms) {
    if (const auto seen = std::ranges::find(terms_, words, &Term::words); seen != terms_.end()) {
      ++seen->given;
    } else if (!words.empty()) {
      terms_.push_back({words});
    }
  }
  std::ranges::stable_sort(terms_, std::greater(), [](const Term& term) { return term.words.size(); });
  for (const Term& outer : terms_) {
    State state = start();
    for (const Id word : outer.words) state = after(std::move(state), word);
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i].required += outer.given * state[i].count;
  }
}

// A token that begins a term never does, or two such terms could never follow each other.
bool RequiredTerms::undoes_term(Id word) const {
  return word < std::ssize(*continues_word_) && (*continues_word_)[word] &&
         std::ranges::none_of(terms_, [&](const Term& term) { return term.words.front() == word; });
}

RequiredTerms::OfTerm RequiredTerms::step(const Term& term, OfTerm state, Id word, bool undoes) {
  const auto begin = term.words.begin(), end = begin + state.matched;
  int kept = state.matched;  // of the matched tokens
  while (kept >= 0 && (begin[kept] != word || !std::equal(end - kept, end, begin))) --kept;
  const bool ends = kept + 1 == std::ssize(term.words);
  return {state.count - (state.has_just_ended && undoes ? 1 : 0) + (ends ? 1 : 0), ends ? 0 : kept + 1, ends};
}

RequiredTerms::State RequiredTerms::after(State state, Id word) const {
  const bool undoes = undoes_term(word);
  for (size_t i = 0; i < terms_.size(); ++i) state[i] = step(terms_[i], state[i], word, undoes);
  return state;
}

template <class StateOf>
int RequiredTerms::count_missing(const StateOf& state_of) const {
  int tokens = 0, most_matched = 0;
  for (size_t i = 0; i < terms_.size(); ++i) {
    const OfTerm state = state_of(i);
    if (state.count >= terms_[i].required) continue;
    tokens += (terms_[i].required - state.count) * static_cast<int>(terms_[i].words.size());
    most_matched = std::max(most_matched, state.matched);
  }
  return tokens - most_matched;
}

int RequiredTerms::missing(const State& state) const {
  return count_missing([&](size_t i) { return state[i]; });
}

int RequiredTerms::missing_after(const State& state, Id word) const {
  const bool undoes = undoes_term(word);
  return count_missing([&](size_t i) { return step(terms_[i], state[i], word, undoes); });
}

std::vector<Id> RequiredTerms::next_words(const State& state) const {
  std::vector<Id> words;
  for (size_t i = 0; i < terms_.size(); ++i) {
    const Id word = terms_[i].words[state[i].matched];
    if (state[i].count < terms_[i].required && std::ranges::count(words, word) == 0) words.push_back(word);
  }
  return words;
}

// Goes on with the first missing term, or begins it anew if that would undo an occurrence that is needed.
Id RequiredTerms::surest_word(const State& state) const {
  size_t first = 0;
  while (state[first].count >= terms_[first].required) ++first;
  const Id word = terms_[first].words[state[first].matched];
  for (size_t i = 0; i < terms_.size(); ++i) {
    if (state[i].has_just_ended && state[i].count <= terms_[i].required && undoes_term(word))
      return terms_[first].words.front();
  }
  return word;
}

}  // namespace weft
