// Where the tokens of raw text end. weft-tokenize(1) states these rules, and stored models rely on them.
#pragma once

#include <string_view>

#include "text/character_kind.h"

namespace weft {

struct RawToken {
  size_t size;
  bool is_word;
};

// Each function takes what is left of a run of characters that has no space and nothing invisible.
class TokenRules {
 public:
  using Run = std::u32string_view;

  CharacterKind kind(char32_t code) const { return kinds_(code); }

  // The run must not be empty.
  RawToken first_token(Run run) const;

 private:
  bool is_at(Run run, size_t at, CharacterKind wanted) const {
    return at < run.size() && kind(run[at]) == wanted;
  }
  bool binds(Run run, size_t at) const;
  bool are_initials(Run word) const;

  // These give the size of such a token at the start of the run. The first gives 0 if there is none.
  size_t address_size(Run run) const;
  size_t word_size(Run run) const;
  size_t sign_size(Run run) const;

  CharacterKinds kinds_;
};

}  // namespace weft
