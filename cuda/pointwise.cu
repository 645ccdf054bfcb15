// Bias, activation and dropout on the card.
#include "compute/pointwise.h"

#include "bands.h"
#include "twins.h"
#include "warp.h"

namespace weft {
namespace {

__global__ void activate_bands(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  await_earlier_kernels();
  const Band band = Band::of_thread(y);
  if (band.column >= y.columns()) return;
  Band::Values values = band.load(y);
  const float offset = bias.size() > 0 ? bias.raw()[band.column] : 0;
  for (float& value : values.of_row) value = activation(f, value + offset);
  band.apply(dropout, values);
  band.store(values, y);
}

// Replaces a band of dy by dz, and returns that.
__device__ Band::Values go_back(Band band, ConstMatrix y, Matrix dy, Activation f, Dropout dropout) {
  const Band::Values outputs = band.load(y);
  Band::Values dz = band.load(dy);
  band.apply(dropout, dz);
#pragma unroll
  for (int i = 0; i < Band::height; ++i) dz.of_row[i] *= slope(f, outputs.of_row[i], dropout.kept_share());
  band.store(dz, dy);
  return dz;
}

__global__ void activate_bands_backward(ConstMatrix y, Matrix dy, Activation f, Dropout dropout) {
  await_earlier_kernels();
  if (const Band band = Band::of_thread(y); band.column < y.columns()) go_back(band, y, dy, f, dropout);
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
  await_earlier_kernels();
  sum_columns(y.rows(), dbias, [&](Band band) { return go_back(band, y, dy, f, dropout); });
}

__global__ __launch_bounds__(column_threads) void sum_plain_columns(ConstMatrix x, Vector sums) {
  sum_columns(x.rows(), sums, [&](Band band) { return band.load(x); });
}

// The same for a twin, where a thread takes 8 columns and a block `across` such packs. The last pack may
// reach into the gap after a row.
template <int across>
__global__ __launch_bounds__(column_threads) void sum_twin_columns(ConstMatrix x, Vector sums) {
  constexpr int warps = column_threads / warp_size, width = 8 * across;
  __shared__ float parts[warps][width];
  const int pack = threadIdx.x % across;
  const Index first = Index{blockIdx.x} * width, column = first + 8 * pack;
  float totals[8] = {};
  const int rows = column < x.columns() ? x.rows() : 0;
#pragma unroll 8
  for (int row = threadIdx.x / across; row < rows; row += column_threads / across) {
    const TwinPack<8> values = TwinPack<8>::at(x.raw_twin(row) + column);
    for (int i = 0; i < 8; ++i) totals[i] += values[i];
  }
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    for (int distance = across; distance < warp_size; distance *= 2)
      totals[i] += __shfl_xor_sync(whole_warp, totals[i], distance);
    if (lane() < across) parts[warp()][8 * pack + i] = totals[i];
  }
  __syncthreads();
  if (threadIdx.x >= width || first + threadIdx.x >= sums.size()) return;
  float total = 0;
  for (const auto& part : parts) total += part[threadIdx.x];
  sums.raw()[first + threadIdx.x] = total;
}

// A narrow matrix gives a block only one memory sector of each row, so that there are blocks enough.
dim3 column_block(Index columns) {
  const unsigned width = columns >= 4096 ? warp_size : 8;
  return {width, column_threads / width};
}

}  // namespace

void activate(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  launch_early("applying an activation", activate_bands, {Band::blocks_for(y), Band::threads}, y, bias, f,
               dropout);
}

void activate_backward(ConstMatrix y, Matrix dy, Activation f, Dropout dropout, Vector dbias) {
  constexpr std::string_view step = "going back through an activation";
  if (dbias.size() == 0)
    return launch_early(step, activate_bands_backward, {Band::blocks_for(y), Band::threads}, y, dy, f,
                        dropout);
  const dim3 block = column_block(y.columns());
  launch_early(step, activate_columns_backward, {divide_up(y.columns(), block.x), block}, y, dy, f, dropout,
               dbias);
}

void sum_rows(ConstMatrix x, Vector sums) {
  if (has_aligned_twin(x)) {
    const bool is_wide = x.columns() >= 4096;
    return launch("summing rows", is_wide ? sum_twin_columns<8> : sum_twin_columns<2>,
                  divide_up(x.columns(), is_wide ? 64 : 16), column_threads, x, sums);
  }
  const dim3 block = column_block(x.columns());
  launch("summing rows", sum_plain_columns, divide_up(x.columns(), block.x), block, x, sums);
}

}  // namespace weft
