// Tells models from text by their first bytes. Only what has come is looked at, so that no pipe stalls.
#include "base/open_text.h"

#include <algorithm>

#include "base/error.h"
#include "base/input_file.h"
#include "base/signatures.h"
#include "base/utf8.h"

namespace weft {
namespace {

bool starts_as_arpa(std::string_view start) {
  std::string_view line = take_line(start);
  while (line.starts_with('#')) line = take_line(start);
  return line.starts_with(arpa_heading) && take_line(start).starts_with("ngram ");
}

// Two numbers, and then bytes that no encoding would make text of.
bool starts_as_binary_vectors(std::string_view start) {
  const std::string_view header = take_line(start);
  const auto is_control = [](unsigned char byte) { return byte < '\t'; };
  return std::count(header.begin(), header.end(), ' ') == 1 &&
         header.find_first_not_of("0123456789 ") == std::string_view::npos &&
         std::count_if(start.begin(), start.end(), is_control) >= 4 &&
         find_invalid_utf8(start) != std::string_view::npos;
}

// Empty if it is none.
std::string_view kind_of_model(std::string_view start) {
  if (starts_as_safetensors(start)) return "a .weft model";
  if (starts_as_arpa(start)) return "an ARPA model";
  if (start.starts_with(fasttext_signature)) return "a fastText model";
  if (start.starts_with(npy_signature) || starts_as_binary_vectors(start)) return "a file of word vectors";
  return {};
}

}  // namespace

ByteReader open_text(const std::string& path) {
  ByteReader bytes = open_input(path);
  if (const std::string_view kind = kind_of_model(bytes.peek().substr(0, 1024)); !kind.empty()) {
    throw Error(
        "{}: this is {}, where text is wanted; put before it the option that takes it, which --help names",
        bytes.name(), kind);
  }
  return bytes;
}

}  // namespace weft
