// Bias, activation and dropout on the card.
#include "compute/pointwise.h"

#include "bands.h"
#include "warp.h"

namespace weft {
namespace {

__global__ void activate_bands(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  const Band band = Band::of_thread(y);
  if (band.column >= y.columns()) return;
  Band::Values values = band.load(y);
  const float offset = bias.size() > 0 ? bias.raw()[band.column] : 0;
  for (float& value : values.of_row) value = activation(f, value + offset);
  band.apply(dropout, values);
  band.store(values, y);
}

// A block owns a few whole columns, so their sums need neither atomics nor clearing. `values_of` is called
// for each band of this thread's column.
constexpr int column_threads = 512;

template <class ValuesOf>
__device__ void sum_columns(Index rows, Vector sums, ValuesOf values_of) {
  __shared__ float parts[column_threads];
  const Index column = thread_index();
  float total = 0;
  for (Index row = threadIdx.y * Band::height; row < rows && column < sums.size();
       row += blockDim.y * Band::height) {
    const Band::Values values = values_of(Band{row, column});
    for (const float value : values.of_row) total += value;
  }
  float* const own = parts + threadIdx.y * blockDim.x + threadIdx.x;
  *own = total;
  for (int half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y < half) *own += own[half * blockDim.x];
  }
  if (threadIdx.y == 0 && column < sums.size()) sums.raw()[column] = *own;
}

__global__ __launch_bounds__(column_threads) void activate_columns_backward(ConstMatrix y, Matrix dy,
                                                                            Activation f, Dropout dropout,
                                                                            Vector dbias) {
  sum_columns(y.rows(), dbias, [&](Band band) {
    const Band::Values outputs = band.load(y);
    Band::Values dz = band.load(dy);
    band.apply(dropout, dz);
#pragma unroll
    for (int i = 0; i < Band::height; ++i) dz.of_row[i] *= slope(f, outputs.of_row[i], dropout.kept_share());
    band.store(dz, dy);
    return dz;
  });
}

__global__ __launch_bounds__(column_threads) void sum_plain_columns(ConstMatrix x, Vector sums) {
  sum_columns(x.rows(), sums, [&](Band band) { return band.load(x); });
}

// A narrow matrix gives a block only one memory sector of each row, so that there are blocks enough.
dim3 column_block(Index columns) {
  const unsigned width = columns >= 4096 ? warp_size : 8;
  return {width, column_threads / width};
}

}  // namespace

void activate(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  launch("applying an activation", activate_bands, Band::blocks_for(y), Band::threads, y, bias, f, dropout);
}

void activate_backward(ConstMatrix y, Matrix dy, Activation f, Dropout dropout, Vector dbias) {
  const dim3 block = column_block(y.columns());
  launch("going back through an activation", activate_columns_backward, divide_up(y.columns(), block.x),
         block, y, dy, f, dropout, dbias);
}

void sum_rows(ConstMatrix x, Vector sums) {
  const dim3 block = column_block(x.columns());
  launch("summing rows", sum_plain_columns, divide_up(x.columns(), block.x), block, x, sums);
}

}  // namespace weft
