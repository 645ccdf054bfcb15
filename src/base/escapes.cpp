// Keeps a word or a file name plain text wherever it is shown.
#include "base/escapes.h"

#include <fmt/core.h>

namespace weft {
namespace {

std::string escape_unprintable(std::string_view text, bool keeps_layout) {
  std::string shown;
  while (!text.empty()) {
    const Character next = first_character(text);
    const bool is_layout = text[0] == '\t' || text[0] == '\n' || text.starts_with("\r\n");
    if (is_printable(next) || (keeps_layout && is_layout)) {
      shown += text.substr(0, next.size);
    } else {
      shown += escape_bytes(text.substr(0, next.size));
    }
    text.remove_prefix(next.size);
  }
  return shown;
}

}  // namespace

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
    if (byte == '\t' || byte == '\n' || byte == '\r') {
      cell += escape_bytes({&byte, 1});
    } else {
      cell += byte;
    }
  }
  return cell;
}

}  // namespace weft
