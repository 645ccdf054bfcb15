// How the binary files of models begin. Their readers ask, and so does the reader of text, to refuse them.
#pragma once

#include <string_view>

namespace weft {

constexpr std::string_view fasttext_signature = "\xBA\x16\x4F\x2F", npy_signature = "\x93NUMPY";

// The upper half of the header's length is zero, and no text has that many NULs in a row.
inline bool starts_as_safetensors(std::string_view start) {
  return start.size() > 4 && start.substr(4).starts_with(std::string_view("\0\0\0\0{", 5));
}

}  // namespace weft
