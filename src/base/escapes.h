// Keeps a word or a file name plain text wherever it is shown. A byte that could act there is spelled \xFF.
#pragma once

#include <string>
#include <string_view>

#include "base/utf8.h"

namespace weft {

// False for a control character, and for a byte that is not UTF-8.
constexpr bool is_printable(const Character& character) {
  return character.valid && character.code >= ' ' && (character.code < 0x7F || character.code >= 0xA0);
}

// Spells them all.
std::string escape_bytes(std::string_view bytes);

// Spells all that is not printable, so the result is one line.
std::string escape_for_message(std::string_view text);

// The same, but tabs, LF and CRLF stay.
std::string escape_for_terminal(std::string_view text);

// For a cell between tabs. Spells only tab, LF and CR.
std::string escape_for_table(std::string_view text);

}  // namespace weft
