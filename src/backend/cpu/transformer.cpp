// RMSNorm, rotary positions and multi-head attention on the CPU. One thread computes all of a row, or of a
// head within it, so no result depends on the number of threads.
#include "backend/transformer.h"

#include "backend/cpu/work.h"

namespace weft {
namespace {

// Calls body(tile) for each head of each tile of rows. Heads that share their keys are neighbours.
template <class Body>
void for_each_tile(Index rows, int heads, const Body& body) {
  constexpr Index least_rows = 8;  // that are worth a task of the thread pool
  if (rows == 0) return;
  for_each_range(divide_up(rows, AttentionTile::most_rows) * heads, divide_up(least_rows, rows),
                 [&](Index first, Index end) {
                   for (Index i = first; i < end; ++i) {
                     const Index row = i / heads * AttentionTile::most_rows;
                     body(AttentionTile{row, std::min(rows, row + AttentionTile::most_rows),
                                        static_cast<int>(i % heads)});
                   }
                 });
}

}  // namespace

void add_norm(const AddNorm& op) {
  const auto kernel = kernels().transformer.add_norm;
  const AsFp32 branch(op.branch);
  const AsFp32 y(op.y);
  AddNorm plain = op;
  plain.branch = branch;
  plain.y = y;
  for_each_range(op.sum.rows(), rows_per_range(op.sum.columns()),
                 [&](Index first, Index end) { kernel(plain, first, end); });
}

void add_norm_backward(const AddNorm& op, const AddNormGradients& d) {
  const auto kernel = kernels().transformer.add_norm_backward;
  const AsFp32 dy(d.dy);
  const AsFp32 dbranch(d.dbranch);
  const AddNormGradients plain{dy, d.dsum, d.write, dbranch, d.dgain_parts};
  for_each_range(op.sum.rows(), AddNormGradients::rows_of_part,
                 [&](Index first, Index end) { kernel(op, plain, first, end); });
}

void rotate(AnyMatrix x, Ids positions, ConstMatrix table, Rotation direction) {
  const auto kernel = kernels().transformer.rotate;
  const AsFp32 values(x);
  for_each_row(x.rows(), x.columns(), [&](Index row) {
    kernel(values.raw(row), x.columns(), table.raw(positions.raw()[row]), table.columns() / 2,
           direction == Rotation::forward ? 1 : -1);
  });
}

void multi_head_attention(const MultiHeadAttention& op) {
  const auto kernel = kernels().transformer.attend;
  const AsFp32 q(op.q), k(op.k), v(op.v);
  const AsFp32 out(op.out);
  const MultiHeadAttention plain{
      q, k, v, op.head_size, op.keys, out, op.log_normalizers, op.list_starts, op.listed};
  for_each_tile(q.rows(), op.heads(), [&](AttentionTile tile) { kernel(plain, tile); });
}

void multi_head_attention_backward(const MultiHeadAttention& op, const MultiHeadGradients& d) {
  const TransformerKernels& kernel = kernels().transformer;
  const AsFp32 q(op.q), k(op.k), v(op.v), dout(d.dout);
  const AsFp32 out(op.out), dq(d.dq), dk(d.dk), dv(d.dv);
  const MultiHeadAttention plain{q, k, v, op.head_size, op.keys, out, op.log_normalizers};
  const MultiHeadGradients gradients{d.queries, dout, dq, dk, dv};
  const int heads = op.heads();
  std::vector<Real> values(q.rows() * heads);
  const Matrix deltas({values.data(), 0}, q.rows(), heads, heads);
  for_each_tile(q.rows(), heads,
                [&](AttentionTile tile) { kernel.queries_backward(plain, gradients, deltas, tile); });
  for_each_tile(k.rows(), heads,
                [&](AttentionTile tile) { kernel.keys_backward(plain, gradients, deltas, tile); });
}

}  // namespace weft
