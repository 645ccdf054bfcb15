// The SIMD kernels of skip-gram and CBOW, on padded embedding rows.
#pragma once

#include <numbers>

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace weft {
namespace {

constexpr int floats_per_line = skipgram_row_multiple;

// A plain prefetch leaves a line shared with the core that last wrote it, and the store must ask for it
// again.
WEFT_FORMULA void prefetch_for_write(const float* at) {
#if defined(__x86_64__) && !defined(__PRFCHW__)
  if (has_prefetchw) [[likely]] {
    asm volatile("prefetchw (%0)" : : "r"(at));
    return;
  }
#endif
  __builtin_prefetch(at, 1);
}

template <class Weight>
WEFT_FORMULA void average(RowList rows, RowList next, Index stride, float* mean, const Weight& weight_of) {
  for_each_band(stride, [&](Index column, auto vectors) {
    const auto prefetch = [&](Index i) __attribute__((always_inline)) {
      for (int at = 0; at < vectors * lane_count; at += floats_per_line)
        prefetch_for_write(next.raw()[i] + column + at);
    };
    Lanes total[vectors] = {};
    float total_weight = 0;
    for (Index i = 0; i < rows.size(); ++i) {
      if (i < next.size()) prefetch(i);
      const float weight = weight_of(i);
      for (int v = 0; v < vectors; ++v) total[v] += weight * load(rows.raw()[i] + column + v * lane_count);
      total_weight += weight;
    }
    for (Index i = rows.size(); i < next.size(); ++i) prefetch(i);
    for (int v = 0; v < vectors; ++v) store(total[v] * (1 / total_weight), mean + column + v * lane_count);
  });
}

inline void average_rows(RowList rows, RowList next, Index stride, float* mean) {
  average(rows, next, stride, mean, [](Index) { return 1.0F; });
}

inline void spread_delta(const float* before, const float* after, Index stride, RowList rows) {
  for_each_band(stride, [&](Index column, auto vectors) {
    Lanes delta[vectors];
    for (int v = 0; v < vectors; ++v)
      delta[v] = load(after + column + v * lane_count) - load(before + column + v * lane_count);
    for (Index i = 0; i < rows.size(); ++i) {
      float* const band = rows.raw()[i] + column;
      for (int v = 0; v < vectors; ++v) store(load(band + v * lane_count) + delta[v], band + v * lane_count);
    }
  });
}

// Returns a bound on the variance orthogonal to the mean, the Frobenius norm of the covariance: the root mean
// square of the dot products of independent rows, once their components along the mean are taken out.
inline float measure_rows(RowList rows, Index stride, float* direction) {
  average_rows(rows, {}, stride, direction);
  const float scale = 1 / __builtin_sqrtf(dot_rows(direction, direction, stride) + 1e-30F);
  for (Index column = 0; column < stride; ++column) direction[column] *= scale;
  float squares = 0;
  for (Index i = 1; i < rows.size(); ++i) {
    const float *const x = rows.raw()[i - 1], *const y = rows.raw()[i];
    const float across =
        dot_rows(x, y, stride) - dot_rows(x, direction, stride) * dot_rows(y, direction, stride);
    squares += across * across;
  }
  return __builtin_sqrtf(squares / static_cast<float>(rows.size() - 1));
}

inline void merge_row(UpdateScale scale, float* before, float* own, float* shared, Index stride) {
  constexpr int rows_ahead = 4;
  Lanes component = 0.0F;
  for (Index column = 0; column < stride; column += lane_count)
    component += (load(own + column) - load(before + column)) * load(scale.direction + column);
  const float correction = (scale.along - scale.across) * sum(component);
  for (Index column = 0; column < stride; column += lane_count) {
    if (column % floats_per_line == 0) prefetch_for_write(shared + rows_ahead * stride + column);
    const Lanes merged = load(shared + column) + scale.across * (load(own + column) - load(before + column)) +
                         correction * load(scale.direction + column);
    store(merged, shared + column);
    store(merged, own + column);
    store(merged, before + column);
  }
}

// 1 + 2^x within 1e-4, in few dependent instructions, since every update waits for it. It is flat beyond 120
// either way, and NaN counts as large.
WEFT_FORMULA Lanes one_plus_exp2(Lanes x) {
  constexpr float limit = 120, rounder = 0x1.8p23F + 127;  // adding it leaves the exponent in the low bits
  x = select(limit > x, x, limit);
  x = select(x > -limit, x, -limit);
  const Lanes shifted = x + rounder, r = x - (shifted - rounder);
  const Lanes series = (1.0F + r * 0.69328293F) + r * r * (0.24221096F + r * 0.05500893F);
  return 1.0F + series * from_bits(bits_of(shifted) << 23);
}

// The summed logistic loss, as one logarithm of the product of all 1 / p(label). The product's exponents are
// kept apart, so that it cannot overflow.
class LossSum {
 public:
  // Lanes of padding must hold 2.
  WEFT_FORMULA void add(Lanes inverse_probabilities, int decisions) {
    const Integers product = bits_of(mantissas_ * inverse_probabilities);
    exponents_ += (product >> 23) - 127;
    mantissas_ = from_bits((product & 0x7FFFFF) | bits_of(1.0F));
    padding_ += lane_count - decisions;
  }

  float total() const {
    Index exponent = -padding_;
    float mantissa = 1;
    for (int lane = 0; lane < lane_count; ++lane) {
      exponent += exponents_[lane];
      mantissa *= mantissas_.values[lane];
    }
    return static_cast<float>(exponent) * std::numbers::ln2_v<float> + __builtin_logf(mantissa);
  }

 private:
  Lanes mantissas_ = 1.0F;
  Integers exponents_{};
  Index padding_ = 0;
};

// The skip-gram update. A tile is up to 10 input rows X against up to 6 or 8 target rows T:
//
//   G = rate (labels - sigmoid(X T'))      X += G T      T += G' X
//
// These are three small matmuls, and 12 or 16 vector registers hold the accumulators of each.

constexpr int slots = 8;  // in a row of G: the targets, padded so that vectors hold whole rows or halves
constexpr int most_targets = vector_bytes == 64 ? slots : 6;  // AVX-512 has twice the registers

template <int targets>
class Tile {
 public:
  // The list of targets goes on for the steps to come, and `upcoming` is an input row of theirs.
  WEFT_FORMULA Tile(RowList x, float* const* t, const float* signs, Index columns, const float* upcoming)
      : x_(x.raw()),
        t_(t),
        signs_(signs),
        upcoming_(upcoming),
        inputs_(static_cast<int>(x.size())),
        columns_(columns) {}

  WEFT_FORMULA void train(float rate, LossSum& loss) {
    if (inputs_ % 2 != 0) compute_errors<1>(inputs_ - 1, rate, loss);
    for (int i = 0; i + 2 <= inputs_; i += 2) compute_errors<2>(i, rate, loss);
    for (Index column = 0; column < columns_; column += lane_count) update(column);
  }

 private:
  // `rows` rows of G.
  template <int rows>
  WEFT_FORMULA void compute_errors(int first, float rate, LossSum& loss) {
    Lanes scores[2 * slots] = {};
    multiply<rows, true>(first, 0, scores);
    for (Index column = lane_count; column < columns_; column += lane_count)
      multiply<rows, false>(first, column, scores);
#pragma GCC unroll 4
    for (int at = 0; at < rows * slots; at += lane_count) {
      const Lanes signs = signs_at(at, rows, std::make_integer_sequence<int, lane_count>());
      const Lanes inverse =
          one_plus_exp2(sum_each(scores + at) * (signs * -std::numbers::log2e_v<float>));  // of p(label)
      store(signs * rate - divide(signs * rate, inverse), g_ + first * slots + at);
      loss.add(inverse, at == 0 ? rows * targets : 0);
    }
  }

  // One vector's width of X T'. Starting the sums with a product saves clearing them.
  template <int rows, bool starts>
  WEFT_FORMULA void multiply(int first, Index column, Lanes* scores) const {
    Lanes x[rows];
    for (int i = 0; i < rows; ++i) x[i] = load(x_[first + i] + column);
    for (int j = 0; j < targets; ++j) {
      const Lanes t = in_register(load(t_[j] + column));
      for (int i = 0; i < rows; ++i)
        scores[i * slots + j] = starts ? x[i] * t : scores[i * slots + j] + x[i] * t;
    }
  }

  // For a vector within so many rows of G: the signs of its targets, and 0 for padding.
  template <int... lane>
  WEFT_FORMULA Lanes signs_at(int at, int rows, std::integer_sequence<int, lane...>) const {
    const Floats signs = load(signs_ + at % slots).values;
    const Integers places = Integers{lane...} + at;
    return select(((places & (slots - 1)) < targets) & (places < rows * slots),
                  __builtin_shufflevector(signs, signs, (lane % slots)...), 0.0F);
  }

  // One vector's width of X and T. Prefetching a little each time, and not all at once, never stalls.
  WEFT_FORMULA void update(Index column) {
    if (column % floats_per_line == 0) {
      for (int j = 0; j < targets; ++j) prefetch_for_write(t_[j + SkipgramSteps::look_ahead] + column);
      prefetch_for_write(upcoming_ + column);
    }
    Lanes t[targets], t_delta[targets] = {};
    for (int j = 0; j < targets; ++j) t[j] = load(t_[j] + column);
    update_input<true>(0, column, t, t_delta);
    for (int i = 1; i < inputs_; ++i) update_input<false>(i, column, t, t_delta);
    // Loading again keeps both updates of a row that is listed twice.
    for (int j = 0; j < targets; ++j) store(load(t_[j] + column) + t_delta[j], t_[j] + column);
  }

  template <bool starts>
  WEFT_FORMULA void update_input(int i, Index column, const Lanes* t, Lanes* t_delta) {
    const Lanes x = load(x_[i] + column);
    Lanes new_x = x;
    for (int j = 0; j < targets; ++j) {
      const Lanes g = g_[i * slots + j];
      new_x += g * t[j];
      t_delta[j] = starts ? g * x : t_delta[j] + g * x;
    }
    store(new_x, x_[i] + column);
  }

  float *const *x_, *const *t_;
  const float *signs_, *upcoming_;
  int inputs_;
  Index columns_;
  alignas(64) float g_[max_context_group * slots];
};

struct StepRunner {
  const SkipgramTask& task;
  SkipgramSteps list;  // what is left of it
  const float* upcoming = nullptr;
  LossSum loss{};

  float run() {
    // An input row is prefetched a few steps before it enters the window.
    const Index horizon = 4 + at_most(max_context_group, task.window);
    for (; list.count > 0; --list.count, ++list.steps) {
      upcoming = list.steps[at_most(list.count - 1, horizon)].centre;
      const RowList inputs(list.inputs, list.steps->inputs);
      if (task.cbow) {
        train_mean(inputs);
      } else {
        train_rows(inputs);
      }
      list.inputs += inputs.size();
    }
    return loss.total();
  }

  // Consumes the step's targets. The last two tiles share theirs evenly, since a narrow one is inefficient.
  WEFT_FORMULA void train_rows(RowList rows) {
    for (Index left = list.steps->targets; left > 0;) {
      const Index width = left <= most_targets ? left : at_most(most_targets, (left + 1) / 2);
      choose_tile(rows, width);
      left -= width;
    }
  }

  template <int targets = most_targets>
  WEFT_FORMULA void choose_tile(RowList rows, Index width) {
    if (width == targets) return train_tile<targets>(rows);
    if constexpr (targets > 1) choose_tile<targets - 1>(rows, width);
  }

  // Inlined, the tiles of all widths would compete for registers.
  template <int targets>
  [[gnu::noinline]] void train_tile(RowList rows) {
    Tile<targets>(rows, list.targets, list.signs, task.input.columns(), upcoming).train(list.rate, loss);
    list.targets += targets;
    list.signs += targets;
  }

  // CBOW: trains the mean as one row, and then adds its whole delta to each word.
  void train_mean(RowList words) {
    const Index stride = task.input.stride();
    float* const mean = list.scratch;
    float* const before = mean + stride;
    if (list.weights == nullptr) {
      average_rows(words, {}, stride, mean);
    } else {
      average(words, {}, stride, mean, [&](Index i) { return list.weights[i]; });
      list.weights += words.size();
    }
    copy_row(mean, before, stride);
    train_rows({&mean, 1});
    spread_delta(before, mean, stride, words);
  }
};

inline float run_skipgram_steps(const SkipgramTask& task, const SkipgramSteps& steps) {
  return StepRunner{task, steps}.run();
}

}  // namespace
}  // namespace weft
