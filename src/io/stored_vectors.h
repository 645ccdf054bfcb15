// Word vectors as a .weft file of the kind "vectors", whose rows can be used where they lie.
#pragma once

#include "io/model_file.h"
#include "io/write_vectors.h"

namespace weft {

constexpr std::string_view vectors_kind = "vectors";

// A matrix with rows of `size` values, as a tensor. Unless they are quantised, they must outlive the model.
void add_stored_rows(ModelFile& model, const std::string& name, std::span<const float> values, Index size,
                     Quantization quantization);

// Its values, which are checked to be finite.
BorrowedRows view_stored_rows(const std::shared_ptr<const ModelFile>& model, const std::string& name,
                              const Shape& shape);

// Writes the rows from `first_row` on, and does not commit. `counts` may be empty.
void write_stored_vectors(const WordVectors& vectors, const Subwords& subwords, std::span<const Index> counts,
                          Id first_row, Quantization quantization, OutputFile& out);

// The first `limit` rows. Unless they are quantised, the result borrows them from the model, which it keeps.
VectorFile view_stored_vectors(ModelFile model, Index limit);

// Copies the rows that the file borrows, so that they can be changed.
VectorFile with_own_rows(VectorFile file);

}  // namespace weft
