// The gradient of the last few words of a vocabulary: a product with fewer than 8 rows and the depth of a
// batch, on which cuBLAS would spend longer than on all the other words. A block owns 16 columns, and a
// thread one of them at every 32nd depth.
#include "launch.h"
#include "twin_pack.h"
#include "twins.h"
#include "warp.h"

namespace weft {
namespace {

constexpr int threads = 512, most_rows = 8, width = 16;

// c = a' b. The pack of a reaches into the gap after its row.
__global__ __launch_bounds__(threads) void multiply_thin(ConstMatrix a, ConstMatrix b, Matrix c,
                                                         Write write) {
  __shared__ float parts[threads / width][most_rows][width];
  const int own = threadIdx.x % width, slice = threadIdx.x / width, column = blockIdx.x * width + own;
  const int depth = column < c.columns() ? a.rows() : 0;
  float totals[most_rows] = {};
#pragma unroll 8
  for (int k = slice; k < depth; k += threads / width) {
    const TwinPack<most_rows> x = TwinPack<most_rows>::at(a.raw_twin(k));
    const float y = widened(b.raw_twin(k)[column]);
    for (int row = 0; row < most_rows; ++row) totals[row] += x[row] * y;
  }
  for (int row = 0; row < most_rows; ++row) parts[slice][row][own] = totals[row];
  __syncthreads();

  const int row = slice;
  if (row >= c.rows() || column >= c.columns()) return;
  float total = write == Write::add ? c.raw(row)[column] : 0;
  for (const auto& part : parts) total += part[row][own];
  c.raw(row)[column] = total;
}

}  // namespace

bool try_thin_product(const MatrixProduct& p) {
  if (!reads_twins(p.a, p.b, p.precision) || !p.a.is_transposed || p.b.is_transposed ||
      p.c.rows() >= most_rows)
    return false;
  launch("multiplying matrices", multiply_thin, divide_up(p.c.columns(), width), threads, p.a.values,
         p.b.values, p.c, p.write);
  return true;
}

}  // namespace weft
