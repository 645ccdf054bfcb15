// Opens a file that must be text, and refuses a model that has slipped into its place.
#pragma once

#include <string>

#include "base/byte_reader.h"

namespace weft {

// As open_input.
ByteReader open_text(const std::string& path);

}  // namespace weft
