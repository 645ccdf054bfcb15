// Attention on the card. A block owns one query's look at one source. A warp takes a position while dot
// products are found, and a thread takes a column while rows are summed, so that all loads coalesce.
#include "compute/attention.h"

#include "block.h"
#include "launch.h"

namespace weft {
namespace {

constexpr int threads = 512, warps = threads / warp_size;
constexpr int depth = 16;  // loads that a thread has on their way at once

// A value for each position: in shared memory if they fit, or else in the row that they are meant for.
__device__ float* room_for(int width, float* row) {
  constexpr int most = 1024;
  __shared__ float shared[most];
  return width <= most ? shared : row;
}

// dots[j] = x . table[place of j] in the window. Meanwhile fetches the same rows of the table that is summed
// next. Ends with a barrier.
__device__ void find_dots(Gaze gaze, const float* x, ConstMatrix table, ConstMatrix next, float* dots) {
  constexpr int cache_line = 128 / sizeof(float);
  const int size = table.columns();
  for (int j = gaze.first + warp(); j < gaze.end; j += warps) {
    const float* const row = table.raw(gaze.places[j]);
    for (int column = lane() * cache_line; column < size; column += warp_size * cache_line)
      prefetch(next.raw(gaze.places[j]) + column);
    float total = 0;
    for (int first = lane(); first < size; first += depth * warp_size) {
      float values[depth];
#pragma unroll
      for (int i = 0; i < depth; ++i)
        values[i] = first + i * warp_size < size ? __ldg(row + first + i * warp_size) : 0;
#pragma unroll
      for (int i = 0; i < depth; ++i) total += values[i] * x[min(first + i * warp_size, size - 1)];
    }
    total = warp_sum(total);
    if (lane() == 0) dots[j] = total;
  }
  __syncthreads();
}

__device__ float weighted_sum(Gaze gaze, const float* weights, ConstMatrix table, int column) {
  float total = 0;
  for (int first = gaze.first; first < gaze.end; first += depth) {
    float values[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i)
      values[i] = __ldg(table.raw(__ldg(gaze.places + min(first + i, gaze.end - 1))) + column);
#pragma unroll
    for (int i = 0; i < depth; ++i) total += first + i < gaze.end ? weights[first + i] * values[i] : 0;
  }
  return total;
}

// Each warp works it out for itself, which saves a barrier.
template <class Term>
__device__ float sum_over(Gaze gaze, Term term) {
  float total = 0;
  for (int j = gaze.first + lane(); j < gaze.end; j += warp_size) total += term(j);
  return warp_sum(total);
}

// Sets values[j] and row[j] to value(j) in the window and to 0 outside, between two barriers.
template <class Value>
__device__ void rewrite(Gaze gaze, int width, float* values, float* row, Value value) {
  __syncthreads();
  for (int j = threadIdx.x; j < width; j += threads)
    row[j] = values[j] = j >= gaze.first && j < gaze.end ? value(j) : 0;
  __syncthreads();
}

__device__ float find_share(const Attention& job, Index row, int source) {
  const float* const pointer = job.pointers.raw(row) + source * job.size();
  float total = 0;
  for (int column = threadIdx.x; column < job.size(); column += threads)
    total += job.aims.raw(source)[column] * pointer[column];
  const float share = sigmoid(block_sum(total));
  if (threadIdx.x == 0) job.shares.raw(row)[source] = share;
  return share;
}

__global__ __launch_bounds__(threads, 2) void look(Attention job) {
  const int row = blockIdx.x / job.memory.sources, source = blockIdx.x % job.memory.sources;
  const Gaze gaze = job.gaze(row, source, job.window > 0 ? find_share(job, row, source) : 0);
  float* const weights = job.weights.raw(row) + source * job.memory.width;
  float* const e = room_for(job.memory.width, weights);
  find_dots(gaze, job.queries.raw(row), job.memory.keys, job.memory.values, e);

  float highest = -INFINITY;
  for (int j = gaze.first + lane(); j < gaze.end; j += warp_size) highest = fmaxf(highest, e[j]);
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    highest = fmaxf(highest, __shfl_xor_sync(whole_warp, highest, distance));
  const float sum = sum_over(gaze, [&](int j) { return exp(e[j] - highest); });
  rewrite(gaze, job.memory.width, e, weights,
          [&](int j) { return exp(e[j] - highest) / sum * gaze.gaussian(j); });
  for (int column = threadIdx.x; column < job.size(); column += threads)
    job.contexts.raw(row)[source * job.size() + column] = weighted_sum(gaze, e, job.memory.values, column);
}

// The sources of a query add to its gradient atomically.
__global__ __launch_bounds__(threads, 2) void look_back(Attention job, AttentionGradients d) {
  const int row = blockIdx.x / job.memory.sources, source = blockIdx.x % job.memory.sources;
  const Index first_column = source * job.size();
  const float share = job.window > 0 ? job.shares.raw(row)[source] : 0;
  const Gaze gaze = job.gaze(row, source, share);
  const float* const a = job.weights.raw(row) + source * job.memory.width;
  float* const dscores = d.dscores.raw(row) + source * job.memory.width;
  float* const da = room_for(job.memory.width, dscores);
  find_dots(gaze, d.dcontexts.raw(row) + first_column, job.memory.values, job.memory.keys, da);

  const float total = sum_over(gaze, [&](int j) { return a[j] * da[j]; });
  const float dcentre =
      job.window > 0 ? sum_over(gaze, [&](int j) { return a[j] * da[j] * gaze.pull(j); }) : 0;
  rewrite(gaze, job.memory.width, da, dscores,
          [&](int j) { return a[j] * (da[j] - total / gaze.gaussian(j)); });
  const float dz = dcentre * gaze.length * share * (1 - share);
  for (int column = threadIdx.x; column < job.size(); column += threads) {
    atomicAdd(d.dqueries.raw(row) + column, weighted_sum(gaze, da, job.memory.keys, column));
    if (job.window == 0) continue;
    float& t = job.pointers.raw(row)[first_column + column];
    d.dpointers.raw(row)[first_column + column] = dz * job.aims.raw(source)[column] * (1 - t * t);
    t *= dz;
  }
}

// Here a block owns a few neighbouring positions of one source, which share the loads of each step's rows.
constexpr int tile = 8;

__global__ __launch_bounds__(threads) void sum_over_steps(Attention job, AttentionGradients d, Ids rows,
                                                          int steps, Matrix dvalues, Matrix dkeys) {
  const SourceMemory& memory = job.memory;
  const int tiles = divide_up(memory.width, tile), pair = blockIdx.x / tiles,
            first = blockIdx.x % tiles * tile;
  const int source = pair % memory.sources, count = memory.lengths.raw()[pair] - first;
  const Id* const own = rows.raw() + Index{pair / memory.sources} * steps;
  for (int column = threadIdx.x; count > 0 && column < job.size(); column += threads) {
    float dvalue[tile] = {}, dkey[tile] = {};
#pragma unroll 2
    for (int t = 0; t < steps; ++t) {
      const Id row = own[t];
      if (row == no_word) continue;
      const float dcontext = d.dcontexts.raw(row)[source * job.size() + column],
                  query = job.queries.raw(row)[column];
#pragma unroll
      for (int i = 0; i < tile; ++i) {
        if (i >= count) continue;
        dvalue[i] += job.weights.raw(row)[source * memory.width + first + i] * dcontext;
        dkey[i] += d.dscores.raw(row)[source * memory.width + first + i] * query;
      }
    }
#pragma unroll
    for (int i = 0; i < tile; ++i) {
      if (i >= count) continue;
      const Id place = memory.places.raw()[Index{pair} * memory.width + first + i];
      dvalues.raw(place)[column] = dvalue[i];
      dkeys.raw(place)[column] = dkey[i];
    }
  }
}

}  // namespace

void attend(const Attention& job) {
  launch("attending", look, job.queries.rows() * job.memory.sources, threads, job);
}

void attend_backward(const Attention& job, const AttentionGradients& d) {
  launch("going back through attention", look_back, job.queries.rows() * job.memory.sources, threads, job, d);
}

void attend_backward_to_memory(const Attention& job, const AttentionGradients& d, Ids rows, Matrix dvalues,
                               Matrix dkeys) {
  const Index pairs = job.memory.lengths.size();
  const auto steps = static_cast<int>(rows.size() / (pairs / job.memory.sources));
  launch("going back through attention", sum_over_steps, pairs * divide_up(job.memory.width, tile), threads,
         job, d, rows, steps, dvalues, dkeys);
}

}  // namespace weft
