// Reads and checks UTF-8.
#include "base/utf8.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace weft {
namespace {

// 0 for ASCII, 1 for a continuation byte, else the size of the character that the byte begins.
size_t leading_ones(char byte) { return std::countl_one(static_cast<unsigned char>(byte)); }

size_t skip_ascii(std::string_view text, size_t at) {
  for (std::uint64_t eight = 0; at + sizeof eight <= text.size(); at += sizeof eight) {
    std::memcpy(&eight, text.data() + at, sizeof eight);
    if ((eight & 0x8080808080808080) != 0) break;
  }
  while (at < text.size() && leading_ones(text[at]) == 0) ++at;
  return at;
}

}  // namespace

Character first_character(std::string_view text) {
  const char32_t lead = static_cast<unsigned char>(text[0]);
  const size_t size = leading_ones(text[0]);
  if (size == 0) return {lead, 1, true};
  const Character invalid{lead, 1, false};
  if (size == 1 || size > 4 || size > text.size()) return invalid;

  char32_t code = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) {
    if (leading_ones(text[i]) != 1) return invalid;
    code = code << 6 | (text[i] & 0x3F);
  }
  static constexpr std::array<char32_t, 5> least_of_size = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code < 0xE000;
  if (code < least_of_size[size] || code > 0x10FFFF || is_surrogate) return invalid;
  return {code, size, true};
}

void append_character(std::string& text, char32_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t leading_ones = followers == 0 ? 0 : 0xFF80 >> followers;
  text += static_cast<char>(leading_ones | code >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

size_t find_invalid_utf8(std::string_view text) {
  for (size_t at = skip_ascii(text, 0); at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (!next.valid) return at;
    at = next.size == 1 ? skip_ascii(text, at) : at + next.size;
  }
  return std::string_view::npos;
}

size_t unfinished_character(std::string_view text) {
  for (size_t tail = 1; tail <= 3 && tail <= text.size(); ++tail) {
    const size_t size = leading_ones(text[text.size() - tail]);
    if (size != 1) return size > tail ? tail : 0;
  }
  return 0;
}

// Western text has its accents one by one among ASCII letters; other scripts have runs of high bytes.
std::string_view guess_encoding(std::string_view text) {
  size_t valid = 0, alone = 0, in_runs = 0;
  for (size_t at = skip_ascii(text, 0); at < text.size(); at = skip_ascii(text, at)) {
    const Character next = first_character(text.substr(at));
    at += next.size;
    const bool high_byte_follows = at < text.size() && leading_ones(text[at]) != 0;
    ++(next.valid ? valid : high_byte_follows ? in_runs : alone);
  }
  if (valid > alone + in_runs) return "UTF-8 with cut or stray characters";
  return alone > in_runs ? "Latin-1 or Windows-1252" : "Windows-1251, GBK, Shift-JIS or the like";
}

}  // namespace weft
