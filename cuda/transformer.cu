// RMSNorm and rotary positions on the GPU. multi_head_attention.cu has the rest of backend/transformer.h.
#include "backend/transformer.h"

#include "elementwise.h"

namespace weft {
namespace {

// In both norm kernels a warp owns a row, and a lane four adjacent columns of every 128.
constexpr int chunk = 4 * warp_size, threads = 256;

__device__ float dot(Quad a, Quad b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]; }

__device__ float inverse_rms(const AddNorm& op, float own_squares) {
  return rsqrtf(warp_sum(own_squares) / op.sum.columns() + op.epsilon);
}

// What the branch of one row is multiplied by.
struct BranchFactors {
  __device__ Quad at(int column) const {
    Quad factors = op.scale;
    if (!op.dropout.is_on()) return factors;
    for (int i = 0; i < 4; ++i) factors.values[i] *= op.dropout.factor(key, column + i);
    return factors;
  }

  const AddNorm& op;
  Index row;
  std::uint64_t key = op.dropout.is_on() ? op.row_key(row) : 0;
};

__global__ void add_norm_rows(AddNorm op) {
  await_earlier_kernels();
  const Index row = warp_index();
  if (row >= op.sum.rows()) return;
  const BranchFactors factors{op, row};
  const int width = op.sum.columns();
  float squares = 0;
  for (int column = 4 * lane(); column < width; column += chunk) {
    Quad sum = op.x.rows() > 0 ? Quad(load<4>(op.x, row, column)) : Quad(0);
    if (op.branch.rows() > 0) {
      sum = sum + factors.at(column) * load<4>(op.branch, row, column);
      store<4>(op.sum, row, column, sum);
    }
    squares += dot(sum, sum);
  }
  const Quad r = inverse_rms(op, squares);
  for (int column = 4 * lane(); column < width; column += chunk)
    store<4>(op.y, row, column, r * load<4>(op.sum, row, column) * pack_at<4>(op.gain.raw() + column));
}

constexpr int part_rows = AddNormGradients::rows_of_part;

// With r = 1 / rms(sum) and g = gain dy:  dsum += r (g - sum r^2 mean(g sum)),  dgain += dy sum r.
// A block owns the rows of one part of dgain. Warps past the last row repeat it, and write nothing.
__global__ __launch_bounds__(part_rows* warp_size) void add_norm_rows_backward(AddNorm op,
                                                                               AddNormGradients d) {
  alignas(Quad) __shared__ float dgains[part_rows][chunk];
  await_earlier_kernels();
  const bool is_inside = warp_index() < op.sum.rows();
  const Index row = is_inside ? warp_index() : op.sum.rows() - 1;
  const BranchFactors factors{op, row};
  const int width = op.sum.columns();
  const auto gain = [&](int column) -> Quad { return pack_at<4>(op.gain.raw() + column); };

  float squares = 0, products = 0;
#pragma unroll 2
  for (int column = 4 * lane(); column < width; column += chunk) {
    const Quad sum = load<4>(op.sum, row, column);
    squares += dot(sum, sum);
    products += dot(gain(column) * load<4>(d.dy, row, column), sum);
  }
  const float r = inverse_rms(op, squares), projection = r * r * warp_sum(products) / width;

  for (int first = 0; first < width; first += chunk) {
    Quad dgain = 0;
    if (const int column = first + 4 * lane(); is_inside && column < width) {
      const Quad sum = load<4>(op.sum, row, column), dy = load<4>(d.dy, row, column);
      Quad dsum = r * (gain(column) * dy - projection * sum);
      if (d.write == Write::accumulate) dsum = dsum + load<4>(d.dsum, row, column);
      store<4>(d.dsum, row, column, dsum);
      if (d.dbranch.rows() > 0) store<4>(d.dbranch, row, column, factors.at(column) * dsum);
      dgain = r * dy * sum;
    }
    Pack<4>::at(&dgains[warp()][4 * lane()]) = dgain;
    __syncthreads();
    if (threadIdx.x < chunk && first + threadIdx.x < width) {
      float total = 0;
      for (const auto& of_row : dgains) total += of_row[threadIdx.x];
      d.dgain_parts.raw(blockIdx.x)[first + threadIdx.x] = total;
    }
    __syncthreads();
  }
}

// A thread owns four pairs (u, v).
__global__ void rotate_pairs(AnyMatrix x, Ids positions, ConstMatrix table, float sign) {
  await_earlier_kernels();
  const unsigned across = x.columns() / 8, half = table.columns() / 2, thread = thread_index();
  const unsigned row = thread / across, pair = thread % across * 4, in_head = pair % half;
  if (row >= x.rows()) return;
  const int column = 2 * pair - in_head, position = positions.raw()[row];
  const Quad u = load<4>(x, row, column), v = load<4>(x, row, column + half);
  const Quad cosine = load<4>(table, position, in_head),
             sine = sign * Quad(load<4>(table, position, half + in_head));
  store<4>(x, row, column, u * cosine - v * sine);
  store<4>(x, row, column + half, v * cosine + u * sine);
}

}  // namespace

void add_norm(const AddNorm& op) {
  launch_overlapped("normalising", add_norm_rows, {divide_up(op.sum.rows() * warp_size, threads), threads},
                    op);
}

void add_norm_backward(const AddNorm& op, const AddNormGradients& d) {
  launch_overlapped("computing the gradient of a norm", add_norm_rows_backward,
                    {divide_up(op.sum.rows(), part_rows), part_rows * warp_size}, op, d);
}

void rotate(AnyMatrix x, Ids positions, ConstMatrix table, Rotation direction) {
  launch_overlapped("applying rotary positions", rotate_pairs,
                    {divide_up(x.rows() * x.columns() / 8, threads), threads}, x, positions, table,
                    direction == Rotation::forward ? 1.0F : -1.0F);
}

}  // namespace weft
