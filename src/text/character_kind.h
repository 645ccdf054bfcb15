// What the tokenizer needs to know of a character.
#pragma once

#include <cstdint>
#include <vector>

namespace weft {

enum class CharacterKind : std::uint8_t {
  letter,  // and all that is of no other kind, such as the vowel signs of a script
  digit,
  mark,  // belongs to the character before it, whatever that is
  sign,  // punctuation or a symbol
  space,
  invisible
};

class CharacterKinds {
 public:
  CharacterKinds();

  CharacterKind operator()(char32_t code) const {
    if (code < listed) return kinds_[code];
    return code >= first_tag && code <= last_selector ? CharacterKind::mark : CharacterKind::letter;
  }

 private:
  static constexpr char32_t listed = 0x20000, first_tag = 0xE0000, last_selector = 0xE01EF;

  std::vector<CharacterKind> kinds_;
};

}  // namespace weft
