// Operations on rows, on the card.
#include "compute/rows.h"

#include "bands.h"
#include "warp.h"

namespace weft {
namespace {

// For each row of a band of x, the element of the table that it stands for, or null.
template <class T>
struct Places {
  __device__ Places(Band band, ConstMatrix x, Ids ids, MatrixView<T> table) {
    const unsigned size = table.columns(), parts = static_cast<unsigned>(x.columns()) / size,
                   column = band.column;
#pragma unroll
    for (int i = 0; i < Band::height; ++i) {
      const Id id = band.row + i < x.rows() ? ids.raw()[(band.row + i) * parts + column / size] : no_word;
      of_row[i] = id == no_word ? nullptr : table.raw(id) + column % size;
    }
  }

  T* of_row[Band::height];
};

__global__ void gather(ConstMatrix table, Ids ids, Matrix x, Dropout dropout) {
  await_earlier_kernels();
  const Band band = Band::of_thread(x);
  if (band.column >= x.columns()) return;
  const Places places(band, x, ids, table);
  Band::Values values;
#pragma unroll
  for (int i = 0; i < Band::height; ++i)
    values.of_row[i] = places.of_row[i] != nullptr ? __ldg(places.of_row[i]) : 0;
  band.apply(dropout, values);
  band.store(values, x);
}

// Words repeat within a batch, so the additions are atomic, and their order can change the last bit.
__global__ void scatter(ConstMatrix dx, Ids ids, Matrix dtable, Dropout dropout) {
  await_earlier_kernels();
  const Band band = Band::of_thread(dx);
  if (band.column >= dx.columns()) return;
  Band::Values values = band.load(dx);
  const Places places(band, dx, ids, dtable);
  band.apply(dropout, values);
#pragma unroll
  for (int i = 0; i < Band::height; ++i) {
    if (places.of_row[i] != nullptr) atomicAdd(places.of_row[i], values.of_row[i]);
  }
}

// In these two a warp owns a row, and lane k its columns k, k + 32, ....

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

void gather_rows(ConstMatrix table, Ids ids, Matrix x, Dropout dropout) {
  launch_early("looking up words", gather, {Band::blocks_for(x), Band::threads}, table, ids, x, dropout);
}

void scatter_rows(Matrix dx, Ids ids, Matrix dtable, Dropout dropout) {
  launch_early("adding to the rows of words", scatter, {Band::blocks_for(dx), Band::threads}, dx, ids, dtable,
               dropout);
}

void add_row_dots(ConstMatrix x, ConstMatrix y, Vector dots) {
  launch_warps("multiplying rows", add_dots, x.rows(), x, y, dots);
}

void scale_rows(ConstMatrix x, ConstVector scales, Matrix y) {
  launch_warps("scaling rows", scale, x.rows(), x, scales, y);
}

}  // namespace weft
