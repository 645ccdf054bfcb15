// The end of a training step on the card. A block owns a piece, and reads and writes each value once, four at
// a time: this pass is bound by memory, and with a large vocabulary it is half of the step.
#include "compute/update.h"

#include "block.h"
#include "launch.h"

namespace weft {
namespace {

constexpr int threads = 256;

__device__ float4& quad_at(const float* values, Index at) {
  return *reinterpret_cast<float4*>(const_cast<float*>(values) + at);
}

__global__ void measure_pieces(Update update) {
  const Piece piece = update.pieces.raw()[blockIdx.x];
  float squares = 0;
  for (Index at = piece.begin + 4 * threadIdx.x; at < piece.begin + piece.size; at += 4 * threads) {
    const float4 gradient = quad_at(update.gradients.raw(), at);
    squares += dot(gradient, gradient);
  }
  squares = block_sum(squares);
  if (threadIdx.x == 0) update.squares.raw()[blockIdx.x] = squares;
}

// One block.
__global__ void advance_state(Update update, DeviceSpan<const Outcome> outcomes,
                              DeviceSpan<StepState> state) {
  Tally own;
  for (Index row = threadIdx.x; row < outcomes.size(); row += threads) own.add(outcomes.raw()[row]);
  float squares = 0;
  for (Index i = threadIdx.x; update.clip > 0 && i < update.pieces.size(); i += threads)
    squares += update.squares.raw()[i];
  const Tally batch{block_sum(own.loss), block_sum(own.counted), block_sum(own.missed)};
  const bool is_broken = __syncthreads_or(!isfinite(squares)) != 0;
  if (threadIdx.x > 0) return;
  advance(*state.raw(), batch, update);
  if (is_broken) mark_bad(*state.raw());
}

__device__ float squares_of_group(const Update& update, Piece piece) {
  float squares = 0;
  for (int i = piece.group_begin + threadIdx.x; i < piece.group_end; i += threads)
    squares += update.squares.raw()[i];
  return block_sum(squares);
}

__global__ __launch_bounds__(threads) void update_pieces(Update update, DeviceSpan<StepState> state) {
  const Piece piece = update.pieces.raw()[blockIdx.x];
  const UpdateFactors factors = state.raw()->factors;
  const float scale = gradient_factor(update, factors, update.clip > 0 ? squares_of_group(update, piece) : 0);
  if (state.raw()->bad_step != 0) return;

  float zero = 0;  // unless a weight is not finite
  for (Index at = piece.begin + 4 * threadIdx.x; at < piece.begin + piece.size; at += 4 * threads) {
    float4 weight = quad_at(update.weights.raw(), at);
    float4 direction = scale * quad_at(update.gradients.raw(), at);
    if (update.is_adam()) {
      float4 first = quad_at(update.first_moments.raw(), at),
             second = quad_at(update.second_moments.raw(), at);
      direction = {adam_direction(direction.x, first.x, second.x, factors),
                   adam_direction(direction.y, first.y, second.y, factors),
                   adam_direction(direction.z, first.z, second.z, factors),
                   adam_direction(direction.w, first.w, second.w, factors)};
      quad_at(update.first_moments.raw(), at) = first;
      quad_at(update.second_moments.raw(), at) = second;
    }
    weight = descend(weight, direction, factors.step_size, piece.decay);
    quad_at(update.weights.raw(), at) = weight;
    zero += dot(weight, float4{});
  }
  if (zero != 0) mark_bad(*state.raw());
}

}  // namespace

void finish_step(const Update& update, DeviceSpan<const Outcome> outcomes, DeviceSpan<StepState> state) {
  constexpr std::string_view step = "updating the weights";
  if (update.clip > 0) launch(step, measure_pieces, update.pieces.size(), threads, update);
  launch(step, advance_state, 1, threads, update, outcomes, state);
  launch(step, update_pieces, update.pieces.size(), threads, update, state);
}

}  // namespace weft
