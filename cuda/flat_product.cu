// Products of few rows on the tensor cores, with the job that follows them in the same launch.
// A warp owns 32 x 32 of the result over a slice of the depth, and loads its operands straight into
// registers: nothing is staged, and a block has all its loads on their way at once. The slices meet in shared
// memory. A block's 32 columns are the same 8 units of 4 gates if the job has gates, so it has all that they
// need.
#include "flat_product.h"

#include "launch.h"
#include "unit_place.h"

namespace weft {
namespace {

constexpr int warps = 16, threads = warps * warp_size, side = 32, chunk = 16;

struct Tiling {
  MatrixProduct p;
  int tall;   // a block has this many warps one under another, and the others along the depth
  int gates;  // 1 or 4

  __host__ __device__ int width() const { return p.c.columns() / gates; }
  __host__ __device__ int across() const { return p.c.columns() / side; }
  __device__ int first_row() const { return blockIdx.x / across() * tall * side; }

  __device__ int column(int of_block) const {
    const int units = side / gates;
    return of_block / units * width() + blockIdx.x % across() * units + of_block % units;
  }
};

// For a plain product.
struct NoJob {};

__device__ float4 load_four(const float* from) { return __ldg(reinterpret_cast<const float4*>(from)); }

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

  __device__ static int column_of(int fragment, int i) {
    return b_is_transposed ? 8 * fragment + i : 4 * i + fragment;
  }

  __device__ void multiply(const Tiling& tiling) {
    const ConstMatrix a = tiling.p.a.values, b = tiling.p.b.values;
    const int row = tiling.first_row() + warp() % tiling.tall * side + group, last_row = a.rows() - 1;
    const float *a_rows[4], *b_rows[4];
    for (int i = 0; i < 4; ++i) {
      a_rows[i] = a.raw(min(row + 8 * i, last_row)) + 4 * member;
      b_rows[i] = b_is_transposed ? b.raw(tiling.column(8 * i + group)) + 4 * member
                                  : b.raw(4 * member + i) + tiling.column(4 * group);
    }
    const int depth = a.columns(), leap = warps / tiling.tall * chunk;
#pragma unroll 2
    for (int k = warp() / tiling.tall * chunk; k < depth; k += leap) {
      float4 x[4], y[4];
      for (int i = 0; i < 4; ++i) x[i] = load_four(a_rows[i] + k);
      for (int i = 0; i < 4; ++i) y[i] = load_four(b_rows[i] + (b_is_transposed ? k : k * b.stride()));
      add(x, y);
    }
  }

  __device__ void add(const float4 (&x)[4], const float4 (&y)[4]) {
    const auto part = [](float4 four, int i) {
      return i == 0 ? four.x : i == 1 ? four.y : i == 2 ? four.z : four.w;
    };
    const auto b_at = [&](int n, int k) { return b_is_transposed ? part(y[n], k) : part(y[k], n); };
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int k = i / 8 * 2, m = i / 4 % 2, n = i % 4;
      multiply_add(sums[m][n], part(x[2 * m], k), part(x[2 * m + 1], k), part(x[2 * m], k + 1),
                   part(x[2 * m + 1], k + 1), b_at(n, k), b_at(n, k + 1));
    }
  }

  // Calls body(row, column, sum) for this lane's values.
  template <class Body>
  __device__ void for_each(Body body) const {
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int m = i / 16, n = i / 4 % 4, at = i % 4;
      body(16 * m + 8 * (at / 2) + group, column_of(n, 2 * member + at % 2), sums[m][n][at]);
    }
  }
};

template <class Place, class Job>
__device__ void run_on_block(const Tiling& tiling, const Job& job) {
  if constexpr (!std::is_same_v<Job, NoJob>) {
    const int units = side / tiling.gates;
    for (int i = threadIdx.x; i < tiling.tall * side * units; i += threads) {
      const UnitPlace at{tiling.first_row() + i / units, tiling.column(i % units), tiling.width()};
      if (at.row < tiling.p.c.rows()) job(Place{at});
    }
  }
}

template <bool b_is_transposed, class Job>
__global__ __launch_bounds__(threads) void multiply_flat(Tiling tiling, Job job) {
  constexpr int half = warps / 2, most_each = 4 * side * side / threads;
  __shared__ float slices[half][side][side + 1];
  Fragments<b_is_transposed> own;
  own.multiply(tiling);
  run_on_block<PrefetchPlace>(tiling, job);

  // A thread finishes a column in every 16th row.
  const Matrix c = tiling.p.c;
  const int rows = min(tiling.tall * side, static_cast<int>(c.rows()) - tiling.first_row());
  float* const results = c.raw(tiling.first_row()) + tiling.column(lane());
  float totals[most_each];
#pragma unroll
  for (int i = 0; i < most_each; ++i) {
    const int row = warp() + i * warps;
    totals[i] = tiling.p.write == Write::add && row < rows ? results[row * c.stride()] : 0;
  }
  if (warp() >= half)
    own.for_each([&](int row, int column, float sum) { slices[warp() - half][row][column] = sum; });
  __syncthreads();
  if (warp() < half)
    own.for_each([&](int row, int column, float sum) { slices[warp()][row][column] += sum; });
  __syncthreads();
#pragma unroll
  for (int i = 0; i < most_each; ++i) {
    const int row = warp() + i * warps;
    if (row >= rows) break;
    for (int slice = row / side; slice < half; slice += tiling.tall)
      totals[i] += slices[slice][row % side][lane()];
    results[row * c.stride()] = totals[i];
  }
  __syncthreads();
  run_on_block<UnitPlace>(tiling, job);
}

bool is_aligned(ConstMatrix x) {
  return x.stride() % 4 == 0 && reinterpret_cast<std::uintptr_t>(x.raw()) % sizeof(float4) == 0;
}

bool is_flat(const MatrixProduct& p) {
  constexpr Index most_rows = 256, longest_side = 4096;
  static const bool has_tf32 = card_attribute(cudaDevAttrComputeCapabilityMajor) >= 8;
  const Index depth = p.a.columns();
  return has_tf32 && p.precision == Precision::fast && !p.a.is_transposed && p.c.rows() > 0 &&
         p.c.rows() <= most_rows && std::max(depth, p.c.columns()) <= longest_side && depth % chunk == 0 &&
         p.c.columns() % side == 0 && is_aligned(p.a.values) && is_aligned(p.b.values);
}

// A shallow product stacks its warps, so that each still has some depth to work on.
template <bool b_is_transposed, class Job>
bool launch_flat(const MatrixProduct& p, int gates, const Job& job) {
  int tall = 1;
  while (tall < 4 && tall * p.a.columns() < 1024 && tall * side < p.c.rows()) tall *= 2;
  const Tiling tiling{p, tall, gates};
  launch("multiplying matrices", multiply_flat<b_is_transposed, Job>,
         divide_up(p.c.rows(), tall * side) * tiling.across(), threads, tiling, job);
  return true;
}

// Only for the jobs that the steps of a network wait for.
template <bool b_is_transposed, int gates, class Job>
bool try_fused(const MatrixProduct& p, const UnitJob& any) {
  const Job* const job = std::get_if<Job>(&any);
  return job != nullptr && is_flat(p) && p.b.is_transposed == b_is_transposed &&
         p.c.rows() == job->extent().rows() && p.c.columns() == gates * job->extent().columns() &&
         launch_flat<b_is_transposed>(p, gates, *job);
}

}  // namespace

bool try_flat_product(const MatrixProduct& p) {
  return is_flat(p) &&
         (p.b.is_transposed ? launch_flat<true>(p, 1, NoJob()) : launch_flat<false>(p, 1, NoJob()));
}

void product_then(const MatrixProduct& first, const UnitJob& job) {
  if (try_fused<true, LstmCell::gate_count, LstmCell>(first, job) ||
      try_fused<false, 1, LstmCellBack>(first, job) || try_fused<true, 1, MaskedTanh>(first, job))
    return;
  product(first);
  for_each_unit(job);
}

}  // namespace weft
