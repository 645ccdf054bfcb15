// Sampling on the GPU. A block owns a row, and thread k its columns k, k + 256, ....
#include "backend/sampling.h"

#include "launch.h"

namespace weft {
namespace {

constexpr int threads = 256;

// The bits of a time and then its column, so that the least is the winner. No time is negative.
using Entrant = unsigned long long;
constexpr Entrant no_entrant = ~Entrant{0};

__global__ void sample_each_row(ColumnSampling op, DeviceSpan<Id> drawn) {
  const Index row = blockIdx.x;
  const int columns = static_cast<int>(op.scores.columns());
  const std::uint64_t key = op.keys.raw()[row];
  const auto sharpness = static_cast<float>(1 / op.sampling.temperature);
  const auto top_p = static_cast<float>(op.sampling.top_p);
  float most = -INFINITY;
  for (int i = threadIdx.x; i < columns; i += threads) most = fmaxf(most, op.log_weight(row, i));
  most = block_max(most);
  const auto weight_of = [&](int column) { return __expf((op.log_weight(row, column) - most) * sharpness); };
  const auto sum_above = [&](float bound) {
    float sum = 0;
    for (int i = threadIdx.x; i < columns; i += threads) {
      const float weight = weight_of(i);
      sum += weight > bound ? weight : 0;
    }
    return block_sum(sum);
  };
  const float nucleus = top_p < 1 ? top_p * sum_above(0) : 0;
  for (float bound = 0;;) {  // all threads take the same branches
    Entrant own = no_entrant;
    for (int i = threadIdx.x; i < columns; i += threads) {
      const float weight = weight_of(i);
      if (!(weight > bound)) continue;
      const float time = race_time(sampling_noise(key, i), weight);
      own = min(own, Entrant{__float_as_uint(time)} << 32 | static_cast<unsigned>(i));
    }
    const Entrant winner = block_reduce(own, [](Entrant a, Entrant b) { return min(a, b); });
    const auto column = static_cast<Id>(winner);
    if (threadIdx.x == 0) drawn.raw()[row] = column;
    if (winner == no_entrant || top_p >= 1) return;
    bound = weight_of(column);
    if (bound >= 1 || sum_above(bound) < nucleus) return;
  }
}

}  // namespace

void sample_columns(const ColumnSampling& op, DeviceSpan<Id> drawn) {
  launch("sampling", sample_each_row, drawn.size(), threads, op, drawn);
}

}  // namespace weft
