// Bias, activation and dropout on the card. A thread owns a band of 8 rows in one column: one draw gives it
// all its dropout, and neighbouring threads read neighbouring columns, whatever the alignment.
#include "compute/pointwise.h"

#include "launch.h"
#include "warp.h"

namespace weft {
namespace {

constexpr int band = Dropout::band;

struct Factors {
  __device__ Factors(Dropout dropout, Index first_row, Index column) {
    for (float& factor : of_row) factor = 1;
    if (dropout.is_on()) dropout.draw(dropout.key(), first_row, column, of_row, 1);
  }

  float of_row[band];
};

// All the loads of a band leave together. Rows past the last are 0.
struct Band {
  __device__ Band(ConstMatrix x, Index first_row, Index column) {
#pragma unroll
    for (int i = 0; i < band; ++i) of_row[i] = first_row + i < x.rows() ? x.raw(first_row + i)[column] : 0;
  }

  float of_row[band];
};

__global__ void activate_bands(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  const unsigned across = divide_up(y.columns(), blockDim.x);
  const Index row = Index{blockIdx.x / across} * band,
              column = blockIdx.x % across * blockDim.x + threadIdx.x;
  if (column >= y.columns()) return;
  const Band z(y, row, column);
  const float offset = bias.size() > 0 ? bias.raw()[column] : 0;
  const Factors factors(dropout, row, column);
#pragma unroll
  for (int i = 0; i < band; ++i) {
    if (row + i < y.rows()) y.raw(row + i)[column] = activation(f, z.of_row[i] + offset) * factors.of_row[i];
  }
}

// A block owns a few whole columns, so their sums need neither atomics nor clearing. `sum_of_band` is called
// for each band of this thread's column.
constexpr int column_threads = 512;

template <class SumOfBand>
__device__ void sum_columns(Index rows, Vector sums, SumOfBand sum_of_band) {
  __shared__ float parts[column_threads];
  const Index column = thread_index();
  float total = 0;
  for (Index row = threadIdx.y * band; row < rows && column < sums.size(); row += blockDim.y * band)
    total += sum_of_band(row, column);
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
  sum_columns(y.rows(), dbias, [&](Index row, Index column) {
    const Band outputs(y, row, column), gradients(dy, row, column);
    const Factors factors(dropout, row, column);
    float total = 0;
#pragma unroll
    for (int i = 0; i < band; ++i) {
      const float dz =
          gradients.of_row[i] * factors.of_row[i] * slope(f, outputs.of_row[i], dropout.kept_share());
      if (row + i < y.rows()) dy.raw(row + i)[column] = dz;
      total += dz;
    }
    return total;
  });
}

__global__ __launch_bounds__(column_threads) void sum_plain_columns(ConstMatrix x, Vector sums) {
  sum_columns(x.rows(), sums, [&](Index row, Index column) {
    float total = 0;
    for (const float value : Band(x, row, column).of_row) total += value;
    return total;
  });
}

// A narrow matrix gives a block only one memory sector of each row, so that there are blocks enough.
dim3 column_block(Index columns) {
  const unsigned width = columns >= 4096 ? warp_size : 8;
  return {width, column_threads / width};
}

}  // namespace

void activate(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  constexpr int threads = 128;
  launch("applying an activation", activate_bands,
         divide_up(y.rows(), band) * divide_up(y.columns(), threads), threads, y, bias, f, dropout);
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
