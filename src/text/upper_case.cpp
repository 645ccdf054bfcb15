// Upper-cases UTF-8 with the tables of the C.UTF-8 locale.
#include "text/upper_case.h"

#include <clocale>
#include <cwctype>

#include "base/error.h"
#include "base/utf8.h"

namespace weft {
namespace {

char32_t upper_case(char32_t code) {
  if (code < 0x80) return code >= 'a' && code <= 'z' ? code - 'a' + 'A' : code;
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) throw Error("cannot upper-case letters beyond ASCII; install the locale C.UTF-8");
  return towupper_l(code, unicode);
}

void append_character(std::string& text, char32_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t leading_ones = followers == 0 ? 0 : 0xFF80 >> followers;
  text += static_cast<char>(leading_ones | code >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

std::string upper_case(std::string_view text) {
  std::string upper;
  while (!text.empty()) {
    const Character next = first_character(text);
    if (!next.valid) {
      upper += text.front();
    } else if (next.code == U'ß') {
      upper += "SS";
    } else {
      append_character(upper, upper_case(next.code));
    }
    text.remove_prefix(next.size);
  }
  return upper;
}

}  // namespace weft
