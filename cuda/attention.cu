// Attention on the card. A block owns one query's look at one source. A warp takes a position while dot
// products are found, and a thread takes some columns while rows are summed. Both load `count` floats at
// once.
#include "compute/attention.h"

#include "block.h"
#include "launch.h"
#include "pack.h"

namespace weft {
namespace {

constexpr int threads = 256, warps = threads / warp_size;

// A value for each position: in shared memory if they fit, or else in the row that they are meant for.
__device__ float* room_for(int width, float* row) {
  constexpr int most = 1024;
  __shared__ float shared[most];
  return width <= most ? shared : row;
}

// dots[j] = x . table[place of j] in the window. Meanwhile fetches the same rows of the table that is summed
// next. Ends with a barrier.
template <int count>
__device__ void find_dots(Gaze gaze, const float* x, ConstMatrix table, ConstMatrix next, float* dots) {
  constexpr int cache_line = 128 / sizeof(float), together = 4;  // positions whose loads leave together
  const int size = table.columns();
  for (int first = gaze.first + warp(); first < gaze.end; first += together * warps) {
    const float* rows[together];
    float totals[together] = {};
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const Id place = gaze.places[first + i * warps < gaze.end ? first + i * warps : first];
      rows[i] = table.raw(place);
      if (lane() * cache_line < size) prefetch(next.raw(place) + lane() * cache_line);
    }
#pragma unroll 4
    for (int column = lane() * count; column < size; column += warp_size * count) {
      const Pack<count> own = Pack<count>::at(x + column);
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const Pack<count> other = Pack<count>::at(rows[i] + column);
        for (int k = 0; k < count; ++k) totals[i] += own.values[k] * other.values[k];
      }
    }
    const float total = sum_each(totals);
    if (lane() < together && first + lane() * warps < gaze.end) dots[first + lane() * warps] = total;
  }
  __syncthreads();
}

// Calls take(column, sum of weights[j] table[place of j][column]) for this thread's columns.
template <int count, class Take>
__device__ void weighted_sums(Gaze gaze, const float* weights, ConstMatrix table, Take take) {
  constexpr int together = 8;
  for (int column = threadIdx.x * count; column < table.columns(); column += threads * count) {
    float totals[count] = {};
    for (int first = gaze.first; first < gaze.end; first += together) {
      Pack<count> rows[together];
#pragma unroll
      for (int i = 0; i < together; ++i)
        rows[i] = Pack<count>::at(table.raw(gaze.places[min(first + i, gaze.end - 1)]) + column);
#pragma unroll
      for (int i = 0; i < together; ++i) {
        const float weight = first + i < gaze.end ? weights[first + i] : 0;
        for (int k = 0; k < count; ++k) totals[k] += weight * rows[i].values[k];
      }
    }
    for (int k = 0; k < count; ++k) take(column + k, totals[k]);
  }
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

template <int count>
__global__ __launch_bounds__(threads) void look(Attention job) {
  const int row = blockIdx.x / job.memory.sources, source = blockIdx.x % job.memory.sources;
  const Gaze gaze = job.gaze(row, source, job.window > 0 ? find_share(job, row, source) : 0);
  float* const weights = job.weights.raw(row) + source * job.memory.width;
  float* const e = room_for(job.memory.width, weights);
  find_dots<count>(gaze, job.queries.raw(row), job.memory.keys, job.memory.values, e);

  float highest = -INFINITY;
  for (int j = gaze.first + lane(); j < gaze.end; j += warp_size) highest = fmaxf(highest, e[j]);
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    highest = fmaxf(highest, __shfl_xor_sync(whole_warp, highest, distance));
  const float sum = sum_over(gaze, [&](int j) { return exp(e[j] - highest); });
  rewrite(gaze, job.memory.width, e, weights,
          [&](int j) { return exp(e[j] - highest) / sum * gaze.gaussian(j); });
  float* const context = job.contexts.raw(row) + source * job.size();
  weighted_sums<count>(gaze, e, job.memory.values, [&](int column, float total) { context[column] = total; });
}

// The sources of a query add to its gradient atomically.
template <int count>
__global__ __launch_bounds__(threads) void look_back(Attention job, AttentionGradients d) {
  const int row = blockIdx.x / job.memory.sources, source = blockIdx.x % job.memory.sources;
  const Index first_column = source * job.size();
  const float share = job.window > 0 ? job.shares.raw(row)[source] : 0;
  const Gaze gaze = job.gaze(row, source, share);
  const float* const a = job.weights.raw(row) + source * job.memory.width;
  float* const dscores = d.dscores.raw(row) + source * job.memory.width;
  float* const da = room_for(job.memory.width, dscores);
  find_dots<count>(gaze, d.dcontexts.raw(row) + first_column, job.memory.values, job.memory.keys, da);

  const float total = sum_over(gaze, [&](int j) { return a[j] * da[j]; });
  const float dcentre =
      job.window > 0 ? sum_over(gaze, [&](int j) { return a[j] * da[j] * gaze.pull(j); }) : 0;
  rewrite(gaze, job.memory.width, da, dscores,
          [&](int j) { return a[j] * (da[j] - total / gaze.gaussian(j)); });
  weighted_sums<count>(gaze, da, job.memory.keys,
                       [&](int column, float sum) { atomicAdd(d.dqueries.raw(row) + column, sum); });
  const float dz = dcentre * gaze.length * share * (1 - share);
  for (int column = threadIdx.x; job.window > 0 && column < job.size(); column += threads) {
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

bool can_pack(const Attention& job, ConstMatrix others) {
  return comes_in_fours(job.memory.values) && comes_in_fours(job.memory.keys) && comes_in_fours(others);
}

}  // namespace

void attend(const Attention& job) {
  launch("attending", can_pack(job, job.queries) ? look<4> : look<1>, job.queries.rows() * job.memory.sources,
         threads, job);
}

void attend_backward(const Attention& job, const AttentionGradients& d) {
  launch("going back through attention", can_pack(job, d.dcontexts) ? look_back<4> : look_back<1>,
         job.queries.rows() * job.memory.sources, threads, job, d);
}

void attend_backward_to_memory(const Attention& job, const AttentionGradients& d, Ids rows, Matrix dvalues,
                               Matrix dkeys) {
  const Index pairs = job.memory.lengths.size();
  const auto steps = static_cast<int>(rows.size() / (pairs / job.memory.sources));
  launch("going back through attention", sum_over_steps, pairs * divide_up(job.memory.width, tile), threads,
         job, d, rows, steps, dvalues, dkeys);
}

}  // namespace weft
