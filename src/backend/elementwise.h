// Elementwise operations: bias, activations, dropout and LSTM cells, with formulas that both backends share.
#pragma once

#include <variant>

#include "backend/matmul.h"
#include "backend/step.h"

namespace weft {

enum class Activation { identity, relu, tanh, hardtanh };

// Inverted dropout. A mask depends only on the seed, the step, the layer and the element's position, so the
// backward pass draws it again and nothing is stored.
class Dropout {
 public:
  // One draw of 128 bits serves this many rows of a column.
  static constexpr int band = 8;

  Dropout() = default;

  // A rank that has only some rows of the batch gives the first of them, which must start a band.
  Dropout(double probability, StepView state, size_t layer, Index first_row = 0)
      : state_(state),
        purpose_(StepState::first_dropout + static_cast<std::uint32_t>(layer)),
        first_band_(static_cast<std::uint32_t>(first_row / band)),
        threshold_(static_cast<std::uint32_t>(probability * 65536)),
        keep_probability_(1 - static_cast<Real>(threshold_) / 65536) {}

  WEFT_FORMULA bool is_on() const { return threshold_ > 0; }

  // The inverse of a saturated unit's output, for derivative(). bf16 rounds that output, which must still
  // count as saturated.
  Real keep_probability(DType of_output) const {
    return of_output == DType::bf16 ? Real(1.000001) / Bf16(1 / keep_probability_) : keep_probability_;
  }

  WEFT_FORMULA std::uint64_t key() const { return state_.raw()->key(purpose_, state_.raw()->step); }

  // The factors of rows first_row, first_row + 1, ... of a column, `stride` apart. first_row starts a band.
  WEFT_FORMULA void draw(std::uint64_t step_key, Index first_row, Index column, Real* factors,
                         int stride) const {
    const PhiloxWords bits = philox({static_cast<std::uint32_t>(column),
                                     first_band_ + static_cast<std::uint32_t>(first_row / band), 0, 0},
                                    step_key);
    const std::uint32_t words[] = {bits.a, bits.b, bits.c, bits.d};
    for (int row = 0; row < band; ++row)
      factors[row * stride] =
          (words[row / 2] >> 16 * (row % 2) & 0xFFFF) < threshold_ ? 0 : 1 / keep_probability_;
  }

  // A cheaper draw, for kernels that go along a row. Its loop over columns becomes vector code.
  WEFT_FORMULA Real factor(std::uint64_t row_key, int column) const {
    return quick_bits(row_key, static_cast<std::uint32_t>(column)) >> 16 < threshold_ ? 0
                                                                                      : 1 / keep_probability_;
  }

 private:
  StepView state_;
  std::uint32_t purpose_ = 0, first_band_ = 0, threshold_ = 0;
  Real keep_probability_ = 1;
};

// y = dropout(f(z + bias)), where y is z itself or a bf16 matrix. Clobbers z. The bias may be empty.
void activate(Matrix z, ConstVector bias, Activation f, Dropout dropout, AnyMatrix y);
inline void activate(Matrix z, ConstVector bias, Activation f, Dropout dropout) {
  activate(z, bias, f, dropout, z);
}

// dz = dy f'(y), with the dropout of activate. dz is dy itself or a bf16 matrix. Clobbers dy.
void activate_backward(ConstAnyMatrix y, Matrix dy, Activation f, Dropout dropout, AnyMatrix dz);

// sums = the sum of the rows.
void sum_rows(ConstAnyMatrix x, Vector sums);

// Each propagates NaN, so that a diverged run shows in its loss.
template <class Lane>
WEFT_FORMULA Lane activation(Activation f, Lane x) {
  switch (f) {
    case Activation::relu: return select(Real{0} > x, Real{0}, x);
    case Activation::tanh: return tanh(x);
    case Activation::hardtanh: return select(x > Real{1}, Real{1}, select(Real{-1} > x, Real{-1}, x));
    default: return x;
  }
}

// f' at the point where the output, after dropout's scaling, is y.
template <class Lane>
WEFT_FORMULA Lane derivative(Activation f, Lane y, Real keep_probability) {
  switch (f) {
    case Activation::relu: return select(y > Real{0}, Lane(1), Lane(0));
    case Activation::tanh: return Real{1} - (y * keep_probability) * (y * keep_probability);
    case Activation::hardtanh: return select(1 / keep_probability > abs(y), Lane(1), Lane(0));
    default: return Real{1};
  }
}

// An op is a formula over an accessor `at`, which stands for one element on the GPU and a SIMD vector on the
// CPU. at.get(x, k) reads that element of x, k widths of the op to the right, since gates are concatenated.
// Outputs that feed a matmul may be bf16. An empty mask keeps everything.
template <class At, class Lane>
WEFT_FORMULA Lane masked(At at, ConstMatrix mask, Lane x) {
  return mask.rows() > 0 ? x * at.get(mask) : x;
}

// to = from * mask, or to += that. The two may alias.
struct MaskedCopy {
  ConstAnyMatrix from;
  ConstMatrix mask;
  AnyMatrix to;
  Write write = Write::overwrite;

  WEFT_FORMULA ConstAnyMatrix extent() const { return to; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto x = masked(at, mask, at.get(from));
    at.set(to, write == Write::accumulate ? at.get(to) + x : x);
  }
};

// z = tanh(z + bias) and y = z * mask.
struct MaskedTanh {
  Matrix z;
  ConstVector bias;
  ConstMatrix mask;
  AnyMatrix y;

  WEFT_FORMULA ConstMatrix extent() const { return z; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto t = tanh(at.get(z) + at.get(bias));
    at.set(z, t);
    at.set(y, masked(at, mask, t));
  }
};

// Sets dz from the tanh that MaskedTanh left in z. The two may alias.
struct MaskedTanhBackward {
  ConstMatrix z, mask, dy;
  AnyMatrix dz;

  WEFT_FORMULA ConstMatrix extent() const { return z; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto t = at.get(z);
    at.set(dz, masked(at, mask, at.get(dy)) * (Real{1} - t * t));
  }
};

// One step of an LSTM. A padding row's gates are masked to 0, so its state and its gradient are zero.
struct LstmCell {
  enum Gate { input, forget, output, update, gate_count };

  Matrix gates;  // pre-activations without the bias; replaced by the activations
  ConstVector bias;
  Ids lines;          // no_word for padding
  ConstMatrix old_c;  // missing rows count as zero
  Matrix c;
  AnyMatrix h, y;  // y = h * mask
  ConstMatrix mask;

  WEFT_FORMULA ConstMatrix extent() const { return c; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const Real is_real = lines.raw()[at.row] == no_word ? 0 : 1;
    const auto i = is_real * sigmoid(at.get(gates, input) + at.get(bias, input));
    const auto f = is_real * sigmoid(at.get(gates, forget) + at.get(bias, forget));
    const auto o = is_real * sigmoid(at.get(gates, output) + at.get(bias, output));
    const auto u = tanh(at.get(gates, update) + at.get(bias, update));
    const auto cell = at.row < old_c.rows() ? i * u + f * at.get(old_c) : i * u;
    const auto state = o * tanh(cell);
    at.set(y, masked(at, mask, state));
    at.set(h, state);
    at.set(c, cell);
    at.set(gates, i, input);
    at.set(gates, f, forget);
    at.set(gates, o, output);
    at.set(gates, u, update);
  }
};

// Sets dz, the pre-activations' gradient, and accumulates dold_c. dz may alias `gates`. dy may be empty.
struct LstmCellBackward {
  ConstMatrix gates, old_c, c, dc, dh, dy, mask;
  AnyMatrix dz;
  Matrix dold_c;

  WEFT_FORMULA ConstMatrix extent() const { return c; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto i = at.get(gates, LstmCell::input), f = at.get(gates, LstmCell::forget);
    const auto o = at.get(gates, LstmCell::output), u = at.get(gates, LstmCell::update);
    const auto t = tanh(at.get(c));
    const auto dstate = dy.rows() > 0 ? at.get(dh) + masked(at, mask, at.get(dy)) : at.get(dh);
    const auto dcell = at.get(dc) + dstate * o * (Real{1} - t * t);
    const bool has_old_c = at.row < old_c.rows();
    const auto dforget = has_old_c ? dcell * at.get(old_c) * f * (Real{1} - f) : Real{0};
    if (has_old_c) at.set(dold_c, at.get(dold_c) + dcell * f);
    at.set(dz, dcell * u * i * (Real{1} - i), LstmCell::input);
    at.set(dz, dforget, LstmCell::forget);
    at.set(dz, dstate * t * o * (Real{1} - o), LstmCell::output);
    at.set(dz, dcell * i * (Real{1} - u * u), LstmCell::update);
  }
};

// The child-sum Tree-LSTM cell (Tai et al. 2015), which combines the sources' states (Zoph and Knight 2016).
// The children's cells are concatenated in old_c, and each has its own forget gate.
struct ChildSumCell {
  enum Gate { input, output, update, first_forget };

  Matrix gates;  // as in LstmCell
  ConstVector bias, forget_bias;
  ConstMatrix old_c;
  Matrix c, h;

  WEFT_FORMULA ConstMatrix extent() const { return c; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto i = sigmoid(at.get(gates, input) + at.get(bias, input));
    const auto o = sigmoid(at.get(gates, output) + at.get(bias, output));
    const auto u = tanh(at.get(gates, update) + at.get(bias, update));
    auto cell = i * u;
    for (int k = 0; k * c.columns() < old_c.columns(); ++k) {
      const auto f = sigmoid(at.get(gates, first_forget + k) + at.get(forget_bias));
      cell += f * at.get(old_c, k);
      at.set(gates, f, first_forget + k);
    }
    at.set(h, o * tanh(cell));
    at.set(c, cell);
    at.set(gates, i, input);
    at.set(gates, o, output);
    at.set(gates, u, update);
  }
};

// Replaces the gates by the gradients of their pre-activations. Sets dold_c, and dforget to the sum over the
// forget gates.
struct ChildSumCellBackward {
  Matrix gates;
  ConstMatrix old_c, c, dc, dh;
  Matrix dold_c, dforget;

  WEFT_FORMULA ConstMatrix extent() const { return c; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto i = at.get(gates, ChildSumCell::input), o = at.get(gates, ChildSumCell::output);
    const auto u = at.get(gates, ChildSumCell::update), t = tanh(at.get(c));
    const auto dcell = at.get(dc) + at.get(dh) * o * (Real{1} - t * t);
    decltype(at.get(c)) total = Real{0};
    for (int k = 0; k * c.columns() < old_c.columns(); ++k) {
      const auto f = at.get(gates, ChildSumCell::first_forget + k);
      const auto dz = dcell * at.get(old_c, k) * f * (Real{1} - f);
      total += dz;
      at.set(gates, dz, ChildSumCell::first_forget + k);
      at.set(dold_c, dcell * f, k);
    }
    at.set(dforget, total);
    at.set(gates, dcell * u * i * (Real{1} - i), ChildSumCell::input);
    at.set(gates, at.get(dh) * t * o * (Real{1} - o), ChildSumCell::output);
    at.set(gates, dcell * i * (Real{1} - u * u), ChildSumCell::update);
  }
};

// One member's term of an ensemble: total = weight * logs, or weight * exp(logs); or total += that.
struct EnsembleTerm {
  ConstMatrix logs;
  Real weight;
  bool as_probabilities;
  Matrix total;
  Write write;

  WEFT_FORMULA ConstMatrix extent() const { return total; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto x = weight * (as_probabilities ? exp(at.get(logs)) : at.get(logs));
    at.set(total, write == Write::accumulate ? at.get(total) + x : x);
  }
};

// Moves an exponential moving average towards x. A value that equals x stays exactly as it is.
struct MovingAverage {
  ConstMatrix x;
  Real share;
  Matrix average;

  WEFT_FORMULA ConstMatrix extent() const { return average; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto old = at.get(average);
    at.set(average, old + share * (at.get(x) - old));
  }
};

// SwiGLU (Shazeer 2020): y = silu(gate) value, where z has the gates and then the values.
struct Swiglu {
  ConstAnyMatrix z;
  AnyMatrix y;

  WEFT_FORMULA ConstAnyMatrix extent() const { return y; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto gate = at.get(z, 0);
    at.set(y, gate * sigmoid(gate) * at.get(z, 1));
  }
};

// Replaces z by its gradient.
struct SwigluBackward {
  AnyMatrix z;
  ConstAnyMatrix dy;

  WEFT_FORMULA ConstAnyMatrix extent() const { return dy; }

  template <class At>
  WEFT_FORMULA void operator()(At at) const {
    const auto gate = at.get(z, 0), value = at.get(z, 1), s = sigmoid(gate), d = at.get(dy) * s;
    at.set(z, d * value * (Real{1} + gate * (Real{1} - s)), 0);
    at.set(z, d * gate, 1);
  }
};

using ElementwiseOp =
    std::variant<MaskedCopy, MaskedTanh, MaskedTanhBackward, LstmCell, LstmCellBackward, ChildSumCell,
                 ChildSumCellBackward, EnsembleTerm, MovingAverage, Swiglu, SwigluBackward>;

void elementwise(const ElementwiseOp& op);

// A matmul and then an op, which the GPU may fuse with it. So the op must read only its own elements of c.
void matmul_with_epilogue(const Matmul& first, const ElementwiseOp& op);

// Sets a dropout mask. A row's mask depends on its id, not on its position, so packing does not change it.
void draw_mask(Dropout dropout, Ids ids, Matrix mask);

// A mask's row is split into runs. Draw i of a run serves its columns i, i + draws, i + 2 draws, ....
struct MaskRun {
  static constexpr int draws = 32, columns = draws * Dropout::band;

  WEFT_FORMULA static void draw(Dropout dropout, std::uint64_t key, Id id, Index run, int i, Real* factors,
                                int stride) {
    dropout.draw(key, Index{id} * Dropout::band, run * draws + i, factors, stride);
  }
};

}  // namespace weft
