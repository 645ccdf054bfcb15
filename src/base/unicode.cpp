// UTF-8 helpers on top of ICU, with fast paths for ASCII.
#include "base/unicode.h"

#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace weft {
namespace {

size_t skip_ascii(std::string_view text, size_t at) {
  for (std::uint64_t eight = 0; at + sizeof eight <= text.size(); at += sizeof eight) {
    std::memcpy(&eight, text.data() + at, sizeof eight);
    if ((eight & 0x8080808080808080) != 0) break;
  }
  while (at < text.size() && U8_IS_SINGLE(text[at])) ++at;
  return at;
}

using CaseMapping = void(const char* locale, uint32_t options, icu::StringPiece, icu::ByteSink&, icu::Edits*,
                         UErrorCode&);

bool is_ascii_text(std::string_view text) { return skip_ascii(text, 0) == text.size(); }

// `first` is the first of the 26 ASCII letters that change.
std::string change_case(std::string_view text, char first, CaseMapping* map) {
  std::string changed;
  if (is_ascii_text(text)) {
    changed = text;
    for (char& byte : changed)
      byte = static_cast<char>(byte >= first && byte < first + 26 ? byte ^ 0x20 : byte);
    return changed;
  }
  const auto size = static_cast<int32_t>(text.size());
  icu::StringByteSink<std::string> sink(&changed, size);
  UErrorCode status = U_ZERO_ERROR;
  map(/*locale=*/"", /*options=*/0, {text.data(), size}, sink, nullptr, status);
  if (U_FAILURE(status)) throw Error("cannot change the case of {}: {}", quote(text), u_errorName(status));
  return changed;
}

std::string escape_unprintable(std::string_view text, bool keeps_layout) {
  std::string shown;
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool is_layout = text[0] == '\t' || text[0] == '\n' || text.starts_with("\r\n");
    const std::string_view bytes = text.substr(0, next.size);
    shown += is_printable(next) || (keeps_layout && is_layout) ? bytes : escape_bytes(bytes);
    text.remove_prefix(next.size);
  }
  return shown;
}

}  // namespace

Character first_character(std::string_view text) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  size_t size = 0;
  UChar32 code = 0;
  U8_NEXT(bytes, size, text.size(), code);
  return code < 0 ? Character{bytes[0], 1, false} : Character{static_cast<char32_t>(code), size, true};
}

void append_character(std::string& text, char32_t code) {
  size_t at = text.size();
  text.resize(at + U8_MAX_LENGTH);
  U8_APPEND_UNSAFE(text, at, code);
  text.resize(at);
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
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  auto whole = std::ssize(text);  // signed, or the macro would look before the start
  U8_TRUNCATE_IF_INCOMPLETE(bytes, 0, whole);
  return text.size() - static_cast<size_t>(whole);
}

char32_t to_lower(char32_t code) { return u_tolower(static_cast<UChar32>(code)); }

std::string upper_case(std::string_view text) { return change_case(text, 'a', icu::CaseMap::utf8ToUpper); }
std::string lower_case(std::string_view text) { return change_case(text, 'A', icu::CaseMap::utf8ToLower); }

std::string to_nfc(std::string_view text) {
  if (is_ascii_text(text)) return std::string(text);
  std::string composed;
  icu::StringByteSink<std::string> sink(&composed);
  UErrorCode status = U_ZERO_ERROR;
  if (const icu::Normalizer2* const nfc = icu::Normalizer2::getNFCInstance(status))
    nfc->normalizeUTF8(/*options=*/0, {text.data(), static_cast<int32_t>(text.size())}, sink, nullptr,
                       status);
  if (U_FAILURE(status)) throw Error("cannot normalise {}: {}", quote(text), u_errorName(status));
  return composed;
}

std::string escape_bytes(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("\\x{:02X}", static_cast<unsigned char>(byte));
  return text;
}

std::string escape_for_message(std::string_view text) { return escape_unprintable(text, false); }
std::string escape_for_terminal(std::string_view text) { return escape_unprintable(text, true); }

std::string escape_for_table(std::string_view text) {
  std::string cell;
  for (const char& byte : text) {
    const std::string_view bytes(&byte, 1);
    cell += byte == '\t' || byte == '\n' || byte == '\r' ? escape_bytes(bytes) : bytes;
  }
  return cell;
}

}  // namespace weft
