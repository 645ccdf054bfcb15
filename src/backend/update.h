// The end of a training step: loss statistics, gradient clipping, and one SGD or AdamW pass over the weights.
#pragma once

#include "backend/matrix.h"
#include "backend/step.h"

namespace weft {

// A range of the flat parameter buffers, small enough to be one unit of work.
struct ParameterSlice {
  static constexpr Index alignment = 64, largest = 8192;  // the first is that of a whole matrix

  Index begin;
  std::int32_t size;                    // 0 if it is left to other ranks
  std::int32_t group_begin, group_end;  // the slices that are clipped together with this one
  Real decay;
};

struct Update {
  Vector weights;
  ConstVector gradients;                    // summed over the batch
  Vector first_moments, second_moments;     // empty for SGD
  DeviceSpan<const ParameterSlice> slices;  // what is not listed is frozen
  Real clip = 0;                            // the largest norm of a group's mean gradient; 0 for no clipping
  Vector squares;                           // workspace for the squared norm of each slice
  Real sgd_factor = 1;                      // SGD's step size is the rate times this, on the summed gradient
  DeviceSpan<const std::int32_t> lines{};   // if it holds a count, every gradient is a mean over that many
  double beta2 = 0.999;

  WEFT_FORMULA bool is_adam() const { return first_moments.size() > 0; }
  WEFT_FORMULA bool is_per_line() const { return lines.size() > 0; }
};

// All-reduces the squared norms before clipping, if this rank has only some slices of each group.
using ReduceSquaredNorms = std::function<void(Vector squares)>;

// Adds the losses to the statistics, advances the state and updates the weights. A loss, norm or weight that
// is not finite sets bad_step.
void finish_step(const Update& update, DeviceSpan<const TokenLoss> losses, DeviceSpan<StepState> state,
                 const ReduceSquaredNorms& complete = {});

// Sums the losses of a batch into one TokenLoss, which is small enough to send to other ranks.
void reduce_losses(DeviceSpan<const TokenLoss> losses, DeviceSpan<TokenLoss> total);

// The formulas that the backends share.

constexpr double beta1 = 0.9;

WEFT_FORMULA void mark_bad(StepState& state) {
  if (state.bad_step == 0) state.bad_step = state.step;
}

WEFT_FORMULA void advance(StepState& state, LossStats batch, const Update& update) {
  ++state.step;
  ++state.batch;
  state.examples += batch.counted;
  state.loss_stats = {state.loss_stats.loss + batch.loss, state.loss_stats.counted + batch.counted,
                      state.loss_stats.missed + batch.missed};
  if (!std::isfinite(batch.loss)) mark_bad(state);

  const auto steps = static_cast<double>(state.step);
  const Index divisor = update.is_per_line() ? *update.lines.raw() : batch.counted;
  const auto counted = static_cast<double>(divisor > 0 ? divisor : 1);
  state.factors = {static_cast<Real>(state.current_rate() * (update.is_adam() ? 1 : update.sgd_factor)),
                   static_cast<Real>(1 / counted),
                   static_cast<Real>(-1 / std::expm1(steps * std::log(beta1))),
                   static_cast<Real>(-1 / std::expm1(steps * std::log(update.beta2))),
                   static_cast<Real>(update.beta2),
                   static_cast<Real>(1 - update.beta2)};
}

// The factor that averages and clips the summed gradient of a group with this squared norm.
WEFT_FORMULA Real gradient_factor(const Update& update, const UpdateFactors& factors, Real squares) {
  const Real norm = factors.gradient_scale * sqrt(squares);
  return (update.is_adam() || update.is_per_line() ? factors.gradient_scale : 1) *
         (norm > update.clip ? update.clip / norm : 1);
}

// Adam's direction of descent, from the gradient. SGD's is the gradient itself.
template <class Lane>
WEFT_FORMULA Lane adam_direction(Lane gradient, Lane& first, Lane& second, const UpdateFactors& factors) {
  first = Real(beta1) * first + Real(1 - beta1) * gradient;
  second = factors.beta2 * second + factors.one_minus_beta2 * gradient * gradient;
  return divide(first * factors.first_correction, sqrt(second * factors.second_correction) + Real(1e-8));
}

// Weight decay is decoupled from the gradient, as in AdamW.
template <class Lane>
WEFT_FORMULA Lane descend(Lane weight, Lane direction, Real step_size, Real decay) {
  return weight - step_size * (direction + decay * weight);
}

}  // namespace weft
