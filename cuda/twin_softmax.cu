// The softmax of training on scores that exist only as a twin, which halves the largest traffic of a step. A
// block owns a row. A thread holds 40 of its scores at a time, so a row of up to 40,960 is read once; of a
// longer one, all but the last round is read again.
#include <cfloat>

#include "block.h"
#include "compute/softmax.h"
#include "launch.h"
#include "twin_pack.h"
#include "twins.h"

namespace weft {
namespace {

using Eight = TwinPack<8>;
constexpr int packs = 5, most_threads = 1024;

// A thread's share of one round: some whole packs, and perhaps one of the scores after the last of those.
struct HeldScores {
  Bfloat* const row;
  const float* const bias;
  const int count, in_packs = count / 8 * 8;
  float values[packs][8], odd_one;

  __device__ int first_of(int round, int pack) const {
    return 8 * ((round * packs + pack) * blockDim.x + threadIdx.x);
  }
  __device__ int odd_column(int round) const { return round == 0 ? in_packs + threadIdx.x : count; }
  __device__ float score(int column) const { return widened(row[column]) + bias[column]; }

  // With the bias, and -infinity past the end. No load lies in a branch, so that all leave together.
  __device__ void load(int round) {
    odd_one = odd_column(round) < count ? score(odd_column(round)) : -INFINITY;
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      const int first = first_of(round, i);
      const bool is_inside = first < in_packs;
      const Eight found = Eight::at(row + (is_inside ? first : 0));
#pragma unroll
      for (int half = 0; half < 8; half += 4) {
        Pack<4> offsets{{-INFINITY, -INFINITY, -INFINITY, -INFINITY}};
        if (is_inside) offsets = Pack<4>::at(bias + first + half);
        for (int k = 0; k < 4; ++k) values[i][half + k] = found[half + k] + offsets[k];
      }
    }
  }

  template <class Body>
  __device__ void for_each(Body body) {
#pragma unroll
    for (int i = 0; i < 8 * packs; ++i) body(values[i / 8][i % 8]);
    body(odd_one);
  }

  __device__ void store(int round) const {
#pragma unroll
    for (int i = 0; i < packs; ++i) {
      if (first_of(round, i) < in_packs) Eight::at(row + first_of(round, i)) = Eight::of(values[i]);
    }
    if (odd_column(round) < count) row[odd_column(round)] = rounded(odd_one);
  }
};

__global__ __launch_bounds__(most_threads) void twin_losses(SoftmaxLoss job, int rounds,
                                                            DeviceSpan<Outcome> outcomes) {
  await_earlier_kernels();
  HeldScores held{job.scores.raw_twin(blockIdx.x), job.bias.raw(), static_cast<int>(job.scores.columns())};
  const Id target = job.targets.raw()[blockIdx.x];
  const bool counts = target != no_word;
  const float score = held.score(counts ? target : 0);
  float highest = -FLT_MAX, sum = 0, total = 0;
  const auto raise = [&] { held.for_each([&](float& value) { value = exp(value - highest); }); };
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    held.load(round);
    if (job.smoothing > 0) held.for_each([&](float each) { total += each == -INFINITY ? 0 : each; });
    const float before = highest;
    held.for_each([&](float each) { highest = fmaxf(highest, each); });
    sum *= exp(before - highest);
    raise();
    held.for_each([&](float power) { sum += power; });
  }
  const float highest_of_all = block_max(highest), own_share = exp(highest - highest_of_all);
  sum = block_sum(sum * own_share);
  if (job.smoothing > 0) total = block_sum(total);

  const float log_sum = logf(sum), log_normalizer = highest_of_all + log_sum;
  const float scale = counts ? (1 + 2 * job.self_normalization * log_normalizer) / sum : 0;
  const float even_share = counts ? job.smoothing / held.count : 0;
  const auto finish = [&](int round) {
    held.for_each([&](float& power) { power = power * (scale * own_share) - even_share; });
    held.store(round);
  };
  finish(rounds - 1);
#pragma unroll 1
  for (int round = 0; round < rounds - 1; ++round) {
    held.load(round);
    raise();
    finish(round);
  }

  __syncthreads();  // the target's gradient replaces what another thread wrote
  if (threadIdx.x > 0) return;
  const float aim = (1 - job.smoothing) * score + even_share * total;
  if (counts)
    held.row[target] = rounded(scale * exp(score - highest_of_all) - even_share - (1 - job.smoothing));
  outcomes.raw()[blockIdx.x] =
      counts ? Outcome{log_sum - (aim - highest_of_all), log_normalizer, 1, score < highest_of_all ? 1 : 0}
             : Outcome();
}

}  // namespace

// The twin lies where the scores would. The rows of zeros after the weight's twin widen it to whole eights,
// which spares this product and the one for h's gradient a slow second part.
ConstMatrix softmax_loss_of_product(ConstMatrix h, ConstMatrix weight, const SoftmaxLoss& job,
                                    DeviceSpan<Outcome> outcomes) {
  SoftmaxLoss on_twin = job;
  on_twin.scores =
      job.scores.with_twin({reinterpret_cast<Bfloat*>(job.scores.raw()), job.scores.span().size()});
  if (!reads_twins(h, weight, Precision::fast) || !has_aligned_twin(on_twin.scores) ||
      !starts_a_pack(job.bias.raw()) || job.column_of.size() > 0) {
    product(h, transposed(weight), job.scores, Precision::fast);
    softmax_loss(job, outcomes);
    return job.scores;
  }
  const Matrix widest = on_twin.scores.columns(0, round_up(weight.rows(), 8));
  product_of_twins(h, transposed(weight.rows(0, widest.columns())), widest);
  const Index shares = divide_up(weight.rows(), 8 * packs), rounds = divide_up(shares, most_threads);
  const auto threads = static_cast<unsigned>(round_up(divide_up(shares, rounds), warp_size));
  launch_early("taking a softmax", twin_losses, {job.scores.rows(), threads}, on_twin,
               static_cast<int>(rounds), outcomes);
  return widest;
}

}  // namespace weft
