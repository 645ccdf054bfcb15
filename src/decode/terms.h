// Follows which of the terms that it must contain a hypothesis has written so far.
#pragma once

#include <span>

#include "base/word_table.h"

namespace weft {

// Each term is counted by itself, so the end of one may be the start of another. But a term that lies within
// another must also appear apart from that one.
class RequiredTerms {
 public:
  struct OfTerm {
    int count = 0, matched = 0;  // its occurrences, and the tokens of the next that the hypothesis ends in
    bool has_just_ended = false;
  };
  using State = std::vector<OfTerm>;

  // The arguments are as in Constraints and SearchSettings. The flags must outlive it.
  RequiredTerms(std::span<const std::vector<Id>> terms, const std::vector<bool>& continues_word);

  State start() const { return State(terms_.size()); }
  State after(State state, Id word) const;

  // About how many tokens are still to be written; 0 only if all terms are there.
  int missing(const State& state) const;
  int missing_after(const State& state, Id word) const;

  // The next token of each term that is missing, without repeats.
  std::vector<Id> next_words(const State& state) const;

  // One token, such that writing nothing but these completes all terms. Some must be missing.
  Id surest_word(const State& state) const;

 private:
  struct Term {
    std::vector<Id> words;
    int given = 1, required = 0;
  };

  bool undoes_term(Id word) const;
  static OfTerm step(const Term& term, OfTerm state, Id word, bool undoes);
  template <class StateOf>
  int count_missing(const StateOf& state_of) const;

  std::vector<Term> terms_;  // distinct, and the longest first
  const std::vector<bool>* continues_word_;
};

}  // namespace weft
