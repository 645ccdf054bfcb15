// Writes vector files.
#pragma once

#include <string>

#include "base/output_file.h"
#include "formats/vector_format.h"
#include "formats/word_vectors.h"

namespace weft {

// How text spells a value: as word2vec's "%f ", or with the fewest digits that read back exactly.
enum class Digits { six_decimals, exact };

// Writes the rows from `first_row` on, and does not commit. A fastText model gets all rows, as it needs </s>.
void write_vectors(const WordVectors& vectors, OutputFile& out, VectorFormat format, Digits digits,
                   Id first_row = 0);

// The second file of a NumPy array or of the projector.
void write_keys(const WordTable& keys, OutputFile& out, VectorFormat format, Id first_row = 0);

// Appends one row as such a file has it.
void append_row(std::string& bytes, std::string_view key, std::span<const float> values, VectorFormat format,
                Digits digits);

// Throws if the format cannot hold the key.
void check_key(std::string_view key, VectorFormat format, const OutputFile& out);

// No file with six decimals is smaller than this, so OutputFile::reserve may take it.
Index least_file_size(Index rows, Index size, VectorFormat format);

}  // namespace weft
