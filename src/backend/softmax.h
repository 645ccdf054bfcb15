// The losses and gradients of the output layers: full softmax, class softmax and noise-contrastive
// estimation. A target of no_word marks a padding row, which has neither.
#pragma once

#include "backend/matrix.h"
#include "backend/step.h"

namespace weft {

class PackedWeight;

struct SoftmaxLoss {
  AnyMatrix logits;  // [batch, columns], without the bias; clobbered, or replaced by its gradient
  ConstVector bias;
  Ids targets;
  Ids column_of{};              // if not empty, it gives the column of each target
  Real self_normalization = 0;  // the gradient includes that of this times (ln Z)^2; the loss does not
  bool wants_gradient = false;
  Real smoothing = 0;  // label smoothing; only with the gradient
};

// Sets the losses. The argmax takes the lowest of equal logits; in bf16, any of them. Rows of bf16 logits,
// and their bias, must be aligned to 16 bytes.
void softmax_loss(const SoftmaxLoss& op, DeviceSpan<TokenLoss> losses);

// The words of class k are starts[k] .. starts[k + 1].
struct Classes {
  Ids of_word, starts;
};

// The softmax of each example over the words of its target's class alone.
struct WithinClassLoss {
  ConstMatrix hidden;  // [batch, size]
  ConstMatrix weight;  // [words, size]
  ConstVector bias;
  Classes classes;
  Ids targets;
  Matrix scratch;  // [batch, words of the largest class]; only the GPU needs it

  // All empty for the loss alone. dhidden is accumulated; every row of the others is overwritten.
  Matrix dhidden{}, dweight{};
  Vector dbias{};

  // A copy of the weight, which the CPU multiplies by for the loss alone. It may be null.
  const PackedWeight* packed = nullptr;

  WEFT_FORMULA bool wants_gradient() const { return dbias.size() > 0; }
};

// Adds -ln p(word | class) to each loss.
void within_class_loss(const WithinClassLoss& op, DeviceSpan<TokenLoss> losses);

// Replaces logits + bias by their log softmax inside each range of columns starts[k] .. starts[k + 1], and
// then adds offsets[row][k], unless `offsets` is empty.
void log_softmax(Matrix logits, ConstVector bias, Ids starts, ConstMatrix offsets);

// Draws the noise words of NCE, which each group of rows shares. A rank that has only some groups of the
// batch gives their numbers.
void draw_noise(DeviceSpan<const AliasSlot> distribution, StepView state, DeviceSpan<Id> noise,
                Ids groups = {});

// The number, in the whole batch, of this rank's i-th of `count` draws.
WEFT_FORMULA Index number_of_draw(Index i, Index count, Ids groups) {
  if (groups.size() == 0) return i;
  const Index each = count / groups.size();
  return groups.raw()[i / each] * each + i % each;
}

WEFT_FORMULA Id noise_word(DeviceSpan<const AliasSlot> distribution, const StepState& state, Index number) {
  return draw(distribution, random_bits(state.key(StepState::noise, state.step), number));
}

// Both kinds of logit come without the bias, and are replaced by their gradients.
struct NceLoss {
  Vector target_logits;  // [batch]
  Matrix noise_logits;   // [batch, noise words]
  Ids targets, noise;    // the noise words of one group after another
  int group_rows;
  ConstVector bias, log_expected;  // for each word; the second is ln(k p_noise(word)), with k noise words

  // Returns one pair's loss and stores its gradient. Column -1 is the target, and the others are noise words.
  WEFT_FORMULA Real pair_loss(Index row, Index column) const {
    Real& logit = column < 0 ? target_logits.raw()[row] : noise_logits.raw(row)[column];
    if (targets.raw()[row] == no_word) return logit = 0;
    const Id word = column < 0
                        ? targets.raw()[row]
                        : noise.raw()[static_cast<int>(row) / group_rows * noise_logits.columns() + column];
    const Real sign = column < 0 ? 1 : -1;
    const Real margin = sign * (logit + bias.raw()[word] - log_expected.raw()[word]);
    const Real e = exp(-abs(margin));
    logit = -sign * (margin > 0 ? e : 1) / (1 + e);
    return std::log1p(e) - (margin > 0 ? 0 : margin);
  }
};

void nce_loss(const NceLoss& op, DeviceSpan<TokenLoss> losses);

}  // namespace weft
