// Softmaxes over whole rows, or ranges of them, on the card. A block owns one.
#include "compute/softmax.h"

#include "launch.h"
#include "softmax_row.h"

namespace weft {
namespace {

__global__ void row_losses(SoftmaxLoss job, DeviceSpan<Outcome> outcomes) {
  const SoftmaxRow row{job.scores.raw(blockIdx.x), job.bias.raw(), static_cast<int>(job.scores.columns())};
  const Id target = job.targets.raw()[blockIdx.x];
  Outcome outcome;
  if (target == no_word) {
    row.rewrite([](float, int) { return 0.0F; });
  } else {
    outcome = row.loss(job.column_of.size() > 0 ? job.column_of.raw()[target] : target, job.wants_gradient,
                       job.self_normalization, job.smoothing);
  }
  if (threadIdx.x == 0) outcomes.raw()[blockIdx.x] = outcome;
}

__global__ void normalize_ranges(Matrix scores, ConstVector bias, Ids starts, ConstMatrix offsets) {
  const unsigned ranges = starts.size() - 1, row = blockIdx.x / ranges, range = blockIdx.x % ranges;
  const Id first = starts.raw()[range];
  const SoftmaxRow part{scores.raw(row) + first, bias.raw() + first, starts.raw()[range + 1] - first};
  const SoftmaxRow::Normalizer all = part.normalizer();
  const float shift = (offsets.rows() > 0 ? offsets.raw(row)[range] : 0) - (all.highest + logf(all.sum));
  part.rewrite([&](float score, int) { return score + shift; });
}

}  // namespace

void softmax_loss(const SoftmaxLoss& job, DeviceSpan<Outcome> outcomes) {
  launch("taking a softmax", row_losses, job.scores.rows(), threads_for_row(job.scores.columns()), job,
         outcomes);
}

void log_softmax(Matrix scores, ConstVector bias, Ids starts, ConstMatrix offsets) {
  const Index ranges = starts.size() - 1;
  launch("taking a softmax", normalize_ranges, scores.rows() * ranges,
         threads_for_row(scores.columns() / ranges), scores, bias, starts, offsets);
}

}  // namespace weft
