// A step of an LSTM in training, forward or backward, as one launch: its product on the tensor cores, and its
// cell. cuBLAS and a kernel for the cell take up to three.
// A warp owns 32 x 32 of the product over a slice of the depth, and loads its operands straight into
// registers. The slices meet in shared memory. Going forward, a block's 32 columns are the same 8 units of
// all 4 gates.
#include "launch.h"
#include "pack.h"
#include "unit_place.h"

namespace weft {
namespace {

constexpr int warps = 16, threads = warps * warp_size, side = 32, chunk = 16;

// `tall` of a block's warps lie one under another, and the others along the depth.
template <class Job, int tall>
struct StepTile {
  static constexpr bool is_forward = std::is_same_v<Job, LstmCell>;  // then b is transposed
  static constexpr int units = is_forward ? side / LstmCell::gate_count : side, height = tall * side;

  __device__ explicit StepTile(const Job& job)
      : width(job.extent().columns()),
        across(width / units),
        first_row(blockIdx.x / across * height),
        first_unit(blockIdx.x % across * units),
        rows(min(height, static_cast<int>(job.extent().rows()) - first_row)) {}

  __device__ int column(int of_block) const {
    return of_block / units * width + first_unit + of_block % units;
  }

  template <class Place>
  __device__ void run(const Job& job) const {
#pragma unroll
    for (int first = 0; first < height * units; first += threads) {
      const int i = first + threadIdx.x;
      if (i / units < rows) job(Place{UnitPlace{first_row + i / units, first_unit + i % units, width}});
    }
  }

  const int width;
  const unsigned across;
  const int first_row, first_unit, rows;
};

// The tensor cores would cut the low bits off, so round first.
__device__ unsigned tf32(float x) { return __float_as_uint(x) + 0x1000; }

// sums += a b, of 16 x 8 by 8 x 8.
__device__ void multiply_add(float (&sums)[4], float a0, float a1, float a2, float a3, float b0, float b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(tf32(a0)), "r"(tf32(a1)), "r"(tf32(a2)), "r"(tf32(a3)), "r"(tf32(b0)), "r"(tf32(b1)));
#endif
}

// A warp's part, as 2 x 4 fragments. Depths and columns may be taken in any order, so each lane takes those
// that it can load as one.
template <bool b_is_transposed>
struct Fragments {
  float sums[2][4][4] = {};
  const int group = lane() / 4, member = lane() % 4;

  template <class Job, int tall>
  __device__ void multiply(ConstMatrix a, ConstMatrix b, const StepTile<Job, tall>& tile) {
    const float *a_rows[4], *b_rows[4];
    for (int i = 0; i < 4; ++i) {
      a_rows[i] =
          a.raw(tile.first_row + min(warp() % tall * side + 8 * i + group, tile.rows - 1)) + 4 * member;
      b_rows[i] = b_is_transposed ? b.raw(tile.column(8 * i + group)) + 4 * member
                                  : b.raw(4 * member + i) + tile.column(4 * group);
    }
    const int depth = a.columns(), b_leap = b_is_transposed ? 1 : b.stride();
#pragma unroll 2
    for (int k = warp() / tall * chunk; k < depth; k += warps / tall * chunk) {
      Pack<4> x[4], y[4];
      for (int i = 0; i < 4; ++i) x[i] = Pack<4>::at(a_rows[i] + k);
      for (int i = 0; i < 4; ++i) y[i] = Pack<4>::at(b_rows[i] + k * b_leap);
      add(x, y);
    }
  }

  __device__ void add(const Pack<4> (&x)[4], const Pack<4> (&y)[4]) {
    const auto b_at = [&](int n, int k) { return b_is_transposed ? y[n].values[k] : y[k].values[n]; };
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int k = i / 8 * 2, m = i / 4 % 2, n = i % 4;
      const float *const upper = x[2 * m].values, *const lower = x[2 * m + 1].values;
      multiply_add(sums[m][n], upper[k], lower[k], upper[k + 1], lower[k + 1], b_at(n, k), b_at(n, k + 1));
    }
  }

  // A lane holds 8 values in each of 4 rows. It keeps them side by side as 2 packs, whatever their columns.
  template <class Body>
  __device__ void for_each_pack(Body body) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int m = i / 4, at = i % 4;
      body(16 * m + 8 * (at / 2) + group, 8 * member + 4 * (at % 2),
           Pack<4>{{sums[m][0][at], sums[m][1][at], sums[m][2][at], sums[m][3][at]}});
    }
  }

  __device__ static int place_of(int column) {
    return b_is_transposed ? column % 8 * 4 + column / 8 : column;
  }
};

template <class Job, int tall>
__global__ __launch_bounds__(threads) void take_step(MatrixProduct p, Job job) {
  constexpr int half = warps / 2, rows_each = tall * side / warps;
  alignas(Pack<4>) __shared__ float slices[half][side][side + 4];
  const StepTile<Job, tall> tile(job);
  Fragments<StepTile<Job, tall>::is_forward> own;
  own.multiply(p.a.values, p.b.values, tile);
  tile.template run<PrefetchPlace>(job);

  // A thread finishes a column in every 16th row.
  float* const results = p.c.raw(tile.first_row + warp()) + tile.column(lane());
  float totals[rows_each];
#pragma unroll
  for (int i = 0; i < rows_each; ++i)
    totals[i] =
        p.write == Write::add && warp() + i * warps < tile.rows ? results[i * warps * p.c.stride()] : 0;
  if (warp() >= half)
    own.for_each_pack(
        [&](int row, int place, Pack<4> sums) { Pack<4>::at(&slices[warp() - half][row][place]) = sums; });
  __syncthreads();
  if (warp() < half) {
    own.for_each_pack([&](int row, int place, Pack<4> sums) {
      const Pack<4> others = Pack<4>::at(&slices[warp()][row][place]);
      for (int i = 0; i < 4; ++i) sums.values[i] += others.values[i];
      Pack<4>::at(&slices[warp()][row][place]) = sums;
    });
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < rows_each; ++i) {
    for (int slice = i * warps / side; slice < half; slice += tall)
      totals[i] += slices[slice][i * warps % side + warp()][own.place_of(lane())];
    if (warp() + i * warps < tile.rows) results[i * warps * p.c.stride()] = totals[i];
  }
  __syncthreads();
  tile.template run<UnitPlace>(job);
}

template <class Job, int tall>
bool try_step(const MatrixProduct& p, const UnitJob& any) {
  using Own = StepTile<Job, tall>;
  constexpr Index most_rows = 256, longest_side = 4096;  // beyond these, cuBLAS's larger tiles win
  static const bool has_tf32 = card_attribute(cudaDevAttrComputeCapabilityMajor) >= 8;
  const Job* const job = std::get_if<Job>(&any);
  const Index rows = p.c.rows(), columns = p.c.columns(), depth = p.a.columns();
  if (job == nullptr || !has_tf32 || p.precision != Precision::fast) return false;
  if (p.a.is_transposed || p.b.is_transposed != Own::is_forward || rows != job->extent().rows()) return false;
  if (rows > most_rows || std::max(depth, columns) > longest_side || depth % chunk != 0 ||
      columns % side != 0)
    return false;
  if (!comes_in_fours(p.a.values) || !comes_in_fours(p.b.values)) return false;
  launch("taking a step of an LSTM", take_step<Job, tall>, divide_up(rows, Own::height) * (columns / side),
         threads, p, *job);
  return true;
}

}  // namespace

// A shallow product stacks more warps, so that each still has some depth to work on.
void product_then(const MatrixProduct& first, const UnitJob& job) {
  if (first.a.columns() <= 256 ? try_step<LstmCell, 4>(first, job) : try_step<LstmCell, 2>(first, job))
    return;
  if (try_step<LstmCellBack, 1>(first, job)) return;
  product(first);
  for_each_unit(job);
}

}  // namespace weft
