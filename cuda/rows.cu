// Operations on rows, on the card. A warp owns one row, or one id's part of a row, and lane k owns columns
// k, k + 32, ..., so loads coalesce at any size.
#include "compute/rows.h"

#include "launch.h"
#include "warp.h"

namespace weft {
namespace {

constexpr int threads = 256;

Index blocks_for(Index warps) { return divide_up(warps, threads / warp_size); }
__device__ Index warp_index() { return thread_index() / warp_size; }

__global__ void gather(ConstMatrix table, Ids ids, Matrix x, unsigned parts) {
  const unsigned i = warp_index(), size = table.columns();
  if (i >= x.rows() * parts) return;
  const Id id = ids.raw()[i];
  const float* __restrict__ const from = table.raw(max(id, 0));
  float* __restrict__ const to = x.raw(i / parts) + i % parts * size;
#pragma unroll 8
  for (unsigned column = lane(); column < size; column += warp_size)
    to[column] = id == no_word ? 0 : __ldg(from + column);
}

// Words repeat within a batch, so the additions are atomic, and their order can change the last bit.
__global__ void scatter(ConstMatrix dx, Ids ids, Matrix dtable, unsigned parts) {
  const unsigned i = warp_index(), size = dtable.columns();
  if (i >= dx.rows() * parts || ids.raw()[i] == no_word) return;
  const float* const from = dx.raw(i / parts) + i % parts * size;
  float* const to = dtable.raw(ids.raw()[i]);
#pragma unroll 8
  for (unsigned column = lane(); column < size; column += warp_size)
    atomicAdd(to + column, __ldg(from + column));
}

__global__ void add_dots(ConstMatrix x, ConstMatrix y, Vector dots) {
  const Index row = warp_index();
  if (row >= x.rows()) return;
  float total = 0;
  for (Index column = lane(); column < x.columns(); column += warp_size)
    total += x.raw(row)[column] * y.raw(row)[column];
  total = warp_sum(total);
  if (lane() == 0) dots.raw()[row] += total;
}

__global__ void scale(ConstMatrix x, ConstVector scales, Matrix y) {
  const Index row = warp_index();
  if (row >= x.rows()) return;
  for (Index column = lane(); column < x.columns(); column += warp_size)
    y.raw(row)[column] = scales.raw()[row] * x.raw(row)[column];
}

}  // namespace

void gather_rows(ConstMatrix table, Ids ids, Matrix x) {
  const Index parts = x.columns() / table.columns();
  launch("looking up words", gather, blocks_for(x.rows() * parts), threads, table, ids, x, parts);
}

void scatter_rows(ConstMatrix dx, Ids ids, Matrix dtable) {
  const Index parts = dx.columns() / dtable.columns();
  launch("adding to the rows of words", scatter, blocks_for(dx.rows() * parts), threads, dx, ids, dtable,
         parts);
}

void add_row_dots(ConstMatrix x, ConstMatrix y, Vector dots) {
  launch("multiplying rows", add_dots, blocks_for(x.rows()), threads, x, y, dots);
}

void scale_rows(ConstMatrix x, ConstVector scales, Matrix y) {
  launch("scaling rows", scale, blocks_for(x.rows()), threads, x, scales, y);
}

}  // namespace weft
