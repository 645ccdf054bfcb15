// The optimizer's step on one piece of the weights.
#pragma once

#include "compute/update.h"
#include "cpu/kernels/lanes.h"

namespace weft {
namespace {

inline bool update_piece(const Update& job, Piece piece, UpdateFactors factors, Real gradient_factor) {
  const Update update = job;  // a copy, which the stores below cannot be thought to change
  Lanes zeros = Real{0};      // unless a weight is not finite
  for (Index at = piece.begin; at < piece.begin + piece.size; at += lane_count) {
    Lanes direction = load(update.gradients.raw() + at) * gradient_factor;
    if (update.is_adam()) {
      Lanes first = load(update.first_moments.raw() + at), second = load(update.second_moments.raw() + at);
      direction = adam_direction(direction, first, second, factors);
      store(first, update.first_moments.raw() + at);
      store(second, update.second_moments.raw() + at);
    }
    const Lanes weight = descend(load(update.weights.raw() + at), direction, factors.step_size, piece.decay);
    store(weight, update.weights.raw() + at);
    zeros += weight * Real{0};
  }
  return sum(zeros) == 0;
}

}  // namespace
}  // namespace weft
