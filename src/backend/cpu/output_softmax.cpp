// The fused output layer on the CPU. A thread owns a block of rows, and computes their logits for as many
// words at a time as stay in its cache. An online softmax and an insertion sort take them from there.
#include "backend/output_softmax.h"

#include <bit>
#include <limits>

#include "backend/cpu/work.h"

namespace weft {
namespace {

// The online softmax takes this many logits at a time, however the threads split the work.
constexpr Index chunk_words = 1024;
constexpr Index most_block_rows = 144, cached_logits = most_block_rows * chunk_words;

// What one row has seen so far. Its results are logits until finish().
class OnlineSoftmax {
 public:
  OnlineSoftmax(const OutputSoftmax& op, Index row)
      : op_(op),
        first_pick_(op.starts.raw()[row]),
        end_pick_(op.starts.raw()[row + 1]),
        k_(op.best.columns()),
        best_(op.best.raw(row)),
        best_logits_(op.best_log_probabilities.raw(row)) {
    std::fill_n(best_, k_, no_word);
    std::fill_n(best_logits_, k_, -INFINITY);
  }

  // z has the logits of `count` words from `first` on.
  void add(const Kernels& kernel, Real* z, Index first, Index count) {
    static constexpr std::array<Real, chunk_words> no_bias{};
    for (Index at = 0; at < count; at += chunk_words) {
      const Index size = std::min(chunk_words, count - at);
      const Real highest = kernel.add_and_find_max(no_bias.data(), z + at, size);
      if (highest > highest_) sum_ *= std::exp(std::exchange(highest_, highest) - highest);
      sum_ += kernel.sum_exp(z + at, size, highest_, nullptr);
      if (k_ > 0 && highest > best_logits_[k_ - 1]) keep_best(z + at, first + at, size);
    }
    for (Index i = first_pick_; i < end_pick_; ++i) {
      if (const Index at = op_.words.raw()[i] - first; at >= 0 && at < count)
        op_.log_probabilities.raw()[i] = z[at];
    }
  }

  void finish() const {
    const auto log_sum = static_cast<Real>(std::log(sum_));
    const auto normalized = [&](Real logit) { return logit - highest_ - log_sum; };
    for (Index i = first_pick_; i < end_pick_; ++i)
      op_.log_probabilities.raw()[i] = normalized(op_.log_probabilities.raw()[i]);
    for (Index i = 0; i < k_; ++i) best_logits_[i] = best_[i] == no_word ? 0 : normalized(best_logits_[i]);
  }

 private:
  // Hardly any group has a logit to keep, and the loop that finds which is vectorised.
  void keep_best(const Real* z, Index first, Index count) {
    constexpr int group = 32;
    static constexpr auto bits = [] {
      std::array<std::uint32_t, group> each{};
      for (int i = 0; i < group; ++i) each[i] = 1U << i;
      return each;
    }();
    Index at = 0;
    for (; at + group <= count; at += group) {
      const Real worst = best_logits_[k_ - 1];
      std::uint32_t better = 0;
#pragma GCC unroll 1
      for (int i = 0; i < group; ++i) better |= bits[i] & -static_cast<std::uint32_t>(z[at + i] > worst);
      for (; better != 0; better &= better - 1)
        offer(first + at + std::countr_zero(better), z[at + std::countr_zero(better)]);
    }
    for (; at < count; ++at) offer(first + at, z[at]);
  }

  void offer(Index word, Real logit) {
    if (!(logit > best_logits_[k_ - 1]) || (op_.bans.size() > 0 && op_.bans.raw()[word] < 0)) return;
    Index place = std::min(found_++, k_ - 1);
    for (; place > 0 && logit > best_logits_[place - 1]; --place) {
      best_[place] = best_[place - 1];
      best_logits_[place] = best_logits_[place - 1];
    }
    best_[place] = static_cast<Id>(word);
    best_logits_[place] = logit;
  }

  const OutputSoftmax& op_;
  Index first_pick_, end_pick_, k_, found_ = 0;
  Id* best_;
  Real* best_logits_;
  Real highest_ = std::numeric_limits<Real>::lowest();
  double sum_ = 0;  // of exp(logit - highest_)
};

void output_softmax_of_block(const PackedWeight& weight, const OutputSoftmax& op, Index first_row,
                             Index end_row) {
  constexpr Index padding = cache_line / sizeof(Real);  // keeps the rows out of each other's cache sets
  struct Logits {
    Buffer<Real> values{cached_logits + most_block_rows * padding, "the logits"};
  };
  const Vector values = thread_workspace<Logits>().values.span();
  const Kernels& kernel = kernels();
  const Index rows = end_row - first_row, width = most_block_rows / rows * chunk_words;
  std::vector<OnlineSoftmax> softmaxes;
  softmaxes.reserve(rows);
  for (Index row = first_row; row < end_row; ++row) softmaxes.emplace_back(op, row);
  for (Index first = 0; first < weight.outputs(); first += width) {
    const Matrix z(values, rows, std::min(width, weight.outputs() - first), width + padding);
    weight.multiply(op.x.rows(first_row, rows), z, Write::overwrite, first);
    for_each_row(rows, z.columns(),
                 [&](Index row) { softmaxes[row].add(kernel, z.raw(row), first, z.columns()); });
  }
  for (const OnlineSoftmax& each : softmaxes) each.finish();
}

}  // namespace

// Few rows are bound by reading the weight, so there the threads share one block, and split its words.
void output_softmax(const PackedWeight& weight, const OutputSoftmax& op) {
  constexpr Index few_rows = 48;
  const Index rows = op.x.rows();
  if (rows == 0) return;
  if (rows <= few_rows) return output_softmax_of_block(weight, op, 0, rows);
  const Index blocks = round_up(divide_up(rows, most_block_rows), free_threads());
  for_each_range(rows, divide_up(rows, blocks),
                 [&](Index first, Index end) { output_softmax_of_block(weight, op, first, end); });
}

}  // namespace weft
