// The arithmetic of word-vector training. A tile is up to 10 input rows X against up to 6 target rows T:
//
//   G = rate (labels - sigmoid(X T'))      X += G T      T += G' X
//
// These are three small matrix products, and twelve vector registers hold the sums of each.
#pragma once

#include "compute/skipgram_rules.h"
#include "cpu/kernels.h"
#include "cpu/kernels/means.h"

namespace weft {
namespace {

constexpr int slots = 8;  // in a row of G: the targets, padded so that vectors hold whole rows or halves

template <int targets>
class Tile {
 public:
  WEFT_FORMULA Tile(Matrix table, const Target* list, float* const* x, int inputs, const float* upcoming)
      : x_(x), inputs_(inputs), columns_(table.columns()), upcoming_(upcoming) {
    for (int j = 0; j < targets; ++j) {
      t_[j] = table.raw(list[j].row());
      ahead_[j] = table.raw(list[j + SkipgramSteps::look_ahead].row());
      signs_[j] = signs_[slots + j] = list[j].label() ? 1.0F : -1.0F;
    }
  }

  // Returns the loss, spread over the lanes.
  WEFT_FORMULA Lanes train(float rate) {
    for (int i = 0; i + 2 <= inputs_; i += 2) score<2>(i);
    if (inputs_ % 2 != 0) score<1>(inputs_ - 1);
    const Lanes loss = turn_scores_into_errors(rate);
    for (Index column = 0; column < columns_; column += lane_count) update(column);
    return loss;
  }

 private:
  // `rows` rows of X T'.
  template <int rows>
  WEFT_FORMULA void score(int first) {
    Lanes sums[2 * slots] = {};
    for (Index column = 0; column < columns_; column += lane_count) {
      Lanes x[rows];
      for (int i = 0; i < rows; ++i) x[i] = load(x_[first + i] + column);
      for (int j = 0; j < targets; ++j) {
        const Lanes t = in_register(load(t_[j] + column));
        for (int i = 0; i < rows; ++i) sums[i * slots + j] += x[i] * t;
      }
    }
#pragma GCC unroll 4
    for (int at = 0; at < rows * slots; at += lane_count) store(sum_each(sums + at), g_ + first * slots + at);
  }

  WEFT_FORMULA Lanes turn_scores_into_errors(float rate) {
    Lanes loss = 0.0F;
    for (int at = 0; at < inputs_ * slots; at += lane_count) {
      // The widest vectors hold two rows of G, and the last may have only one.
      const bool is_half_empty = at + lane_count > inputs_ * slots;
      const Decision<Lanes> decision =
          decide(load(g_ + at), load(signs_ + (is_half_empty ? slots : at % slots)));
      store(decision.error * rate, g_ + at);
      loss += decision.loss;
    }
    return loss;
  }

  // One vector's width of X and T. Prefetching a little each time, and not all at once, never stalls.
  WEFT_FORMULA void update(Index column) {
    if (column % floats_per_line == 0) {
      for (const float* row : ahead_) __builtin_prefetch(row + column, 1);
      __builtin_prefetch(upcoming_ + column, 1);
    }
    Lanes t[targets], t_change[targets] = {};
    for (int j = 0; j < targets; ++j) t[j] = load(t_[j] + column);
    for (int i = 0; i < inputs_; ++i) {
      const Lanes x = load(x_[i] + column);
      Lanes new_x = x;
      for (int j = 0; j < targets; ++j) {
        const Lanes g = g_[i * slots + j];
        new_x += g * t[j];
        t_change[j] += g * x;
      }
      store(new_x, x_[i] + column);
    }
    // Loading again keeps both changes of a row that is listed twice.
    for (int j = 0; j < targets; ++j) store(load(t_[j] + column) + t_change[j], t_[j] + column);
  }

  float* const* x_;
  int inputs_;
  Index columns_;
  const float* upcoming_;
  float* t_[targets];
  const float* ahead_[targets];
  alignas(64) float signs_[3 * slots] = {};
  alignas(64) float g_[largest_group * slots];
};

class StepRunner {
 public:
  StepRunner(const SkipgramTask& task, const SkipgramSteps& list) : task_(task), list_(list) {}

  float run() {
    const Id* inputs = list_.inputs;
    const Target* targets = list_.targets;
    for (int s = 0; s < list_.count; ++s) {
      const SkipgramSteps::Step step = list_.steps[s];
      upcoming_ = list_.input.raw(step.upcoming);
      if (task_.cbow) {
        train_mean({inputs, step.inputs}, targets, step.targets);
      } else {
        float* rows[largest_group];
        for (int i = 0; i < step.inputs; ++i) rows[i] = list_.input.raw(inputs[i]);
        train_rows(rows, step.inputs, targets, step.targets);
      }
      inputs += step.inputs;
      targets += step.targets;
    }
    return sum(loss_);
  }

 private:
  template <int width = tile_targets>
  void train_rows(float* const* rows, int row_count, const Target* targets, int target_count) {
    for (; target_count >= width; targets += width, target_count -= width)
      loss_ += Tile<width>(task_.output, targets, rows, row_count, upcoming_).train(list_.rate);
    if constexpr (width > 1) {
      if (target_count > 0) train_rows<width - 1>(rows, row_count, targets, target_count);
    }
  }

  // Trains the mean as one row, and then gives each word the whole of its change.
  void train_mean(DeviceSpan<const Id> words, const Target* targets, int target_count) {
    float* const mean = list_.scratch;
    float* const before = mean + list_.input.stride();
    if (list_.weights == nullptr) {
      average(list_.input, words, {}, mean, [](Id) { return 1.0F; });
    } else {
      average(list_.input, words, {}, mean, [&](Id row) { return list_.weights[row]; });
    }
    for (Index column = 0; column < list_.input.stride(); column += lane_count)
      store(load(mean + column), before + column);
    train_rows(&mean, 1, targets, target_count);
    spread_change(before, mean, list_.input, words);
  }

  const SkipgramTask& task_;
  const SkipgramSteps& list_;
  const float* upcoming_ = nullptr;
  Lanes loss_ = 0.0F;
};

inline float run_skipgram_steps(const SkipgramTask& task, const SkipgramSteps& steps) {
  return StepRunner(task, steps).run();
}

}  // namespace
}  // namespace weft
