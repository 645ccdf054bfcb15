// Changes the case of UTF-8 with the tables of the C.UTF-8 locale.
#include "text/letter_case.h"

#include <clocale>
#include <cwctype>

#include "base/error.h"
#include "base/utf8.h"

namespace weft {
namespace {

locale_t unicode() {
  static const locale_t tables = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (tables == nullptr)
    throw Error("cannot change the case of letters beyond ASCII; install the locale C.UTF-8");
  return tables;
}

char32_t to_upper(char32_t code) {
  if (code < 0x80) return code >= 'a' && code <= 'z' ? code - 'a' + 'A' : code;
  return towupper_l(code, unicode());
}

// `sharp_s` is what ß becomes: the tables cannot turn one character into two.
std::string change_case(std::string_view text, char32_t (*change)(char32_t), std::string_view sharp_s) {
  std::string changed;
  changed.reserve(text.size());
  while (!text.empty()) {
    const Character next = first_character(text);
    if (!next.valid) {
      changed += text.front();
    } else if (next.code == U'ß') {
      changed += sharp_s;
    } else {
      append_character(changed, change(next.code));
    }
    text.remove_prefix(next.size);
  }
  return changed;
}

}  // namespace

char32_t to_lower(char32_t code) {
  if (code < 0x80) return code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code;
  return towlower_l(code, unicode());
}

std::string upper_case(std::string_view text) { return change_case(text, to_upper, "SS"); }
std::string lower_case(std::string_view text) { return change_case(text, to_lower, "ß"); }

}  // namespace weft
