// Opens a file or stdin for reading: undoes gzip, and refuses by name the formats that weft cannot read.
#pragma once

#include <string>
#include <vector>

#include "base/byte_reader.h"

namespace weft {

// "-" is stdin, which can be opened once.
ByteReader open_input(const std::string& path);

// Throws what opening would, without disturbing a pipe, so that a wrong name is found before the long work.
// Returns the size of the file, or 0 if it has none.
Index check_input(const std::string& path);

// The same for several. Returns the sum of their sizes, or 0 if a pipe is among them.
Index check_inputs(const std::vector<std::string>& paths);

// What messages call the input.
std::string input_name(const std::string& path);

}  // namespace weft
