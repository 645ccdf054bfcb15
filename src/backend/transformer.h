// What a Transformer block does between its matmuls: RMSNorm with the residual connection, rotary positions
// and multi-head attention. SwiGLU is in elementwise.h. Tokens are packed: a matrix has a row for each token,
// and sequences lie back to back. Every width is a multiple of 8, and rows are aligned to 8 values.
#pragma once

#include "backend/elementwise.h"

namespace weft {

// Ends one sublayer and begins the next, in one pass over the fp32 residual stream:
//   sum = x + scale dropout(branch)       y = gain sum / sqrt(mean(sum^2) + epsilon)
struct AddNorm {
  ConstMatrix x;          // empty at the embedding, where the branch is all there is
  ConstAnyMatrix branch;  // empty if x already includes it; then `sum` is x itself and is not written
  Matrix sum;             // may be x
  ConstVector gain;
  Real epsilon;
  AnyMatrix y;

  Real scale = 1;
  Dropout dropout{};
  Ids tokens{};  // with dropout, a number for each row's token, so that a mask does not depend on the packing

  // The dropout factor of a row's column is dropout.factor(row_key(row), column).
  WEFT_FORMULA std::uint64_t row_key(Index row) const {
    return random_bits(dropout.key(), static_cast<std::uint32_t>(tokens.raw()[row]));
  }
};

void add_norm(const AddNorm& op);

struct AddNormGradients {
  static constexpr Index rows_of_part = 16;

  ConstAnyMatrix dy;
  Matrix dsum;  // the gradient of the residual stream, which is that of x too
  Write write;  // whether dsum already has what later sublayers gave it
  AnyMatrix dbranch;
  Matrix dgain_parts;  // a partial sum for every rows_of_part rows, which the caller adds up with sum_rows
};

// Reads only op.sum, op.gain and the scalars, with the dropout.
void add_norm_backward(const AddNorm& op, const AddNormGradients& d);

// Rotary positions (Su et al. 2021), in place. The halves (u, v) of each head of x become
// (u cos - v sin, v cos + u sin). Row p of the table, which is as wide as a head, has the cosines of position
// p and then its sines. The inverse rotation is the backward pass. A head's size is a multiple of 16.
enum class Rotation { forward, inverse };
void rotate(AnyMatrix x, Ids positions, ConstMatrix table, Rotation direction = Rotation::forward);

// For each row of one matrix, the rows first .. end of another.
struct RowRanges {
  Ids first, end;
};

// out = softmax(q k' / sqrt(head_size)) v for each head, over the keys that each query sees: a range of rows,
// and perhaps a list of further ones. Ranges express whole sequences, causal masks and sliding windows; lists
// express the paths of a tree in a key-value cache. A query that sees no key gives zeros. Neighbouring
// queries should have neighbouring ranges, since kernels take them in tiles.
struct MultiHeadAttention {
  static constexpr int largest_head = 256;

  ConstAnyMatrix q;     // [queries, heads x head_size]; k, v and out have its type
  ConstAnyMatrix k, v;  // [keys, key heads x head_size]; consecutive query heads share one, if they are fewer
  int head_size;        // a multiple of 16
  RowRanges keys;
  AnyMatrix out;
  Matrix log_normalizers{};  // [queries, heads], for the backward pass; 0 for a query without keys

  // Query i also sees the rows listed[list_starts[i] .. list_starts[i + 1]], if there are lists.
  Ids list_starts{}, listed{};

  WEFT_FORMULA int heads() const { return static_cast<int>(q.columns()) / head_size; }
  WEFT_FORMULA int key_head(int head) const { return head / static_cast<int>(q.columns() / k.columns()); }
  WEFT_FORMULA Real scale() const { return 1 / sqrt(static_cast<Real>(head_size)); }
};

void multi_head_attention(const MultiHeadAttention& op);

struct MultiHeadGradients {
  RowRanges queries;  // for each key, those that see it
  ConstAnyMatrix dout;
  AnyMatrix dq, dk, dv;  // every row is overwritten
};

// For heads of 64, as many for keys as for queries, and no lists. All matrices have the type of q.
void multi_head_attention_backward(const MultiHeadAttention& op, const MultiHeadGradients& d);

}  // namespace weft
