// The state of a training step, CUDA graphs and streams. A step never synchronises with the device, and all
// that changes between steps is in a StepState on the device, so a captured graph can be replayed.
#pragma once

#include <functional>

#include "backend/random.h"

namespace weft {

// The output layer's result for one token. A padding row has all zeros.
struct TokenLoss {
  Real loss = 0;
  Real log_normalizer = 0;  // ln Z
  std::int32_t counted = 0;
  std::int32_t missed = 0;  // whether the argmax was another word; in a class softmax, another class
};

struct LossStats {
  double loss = 0;
  Index counted = 0, missed = 0;

  WEFT_FORMULA void add(const TokenLoss& token) {
    loss += token.loss;
    counted += token.counted;
    missed += token.missed;
  }

  WEFT_FORMULA TokenLoss as_one_token() const {
    return {static_cast<Real>(loss), 0, static_cast<std::int32_t>(counted),
            static_cast<std::int32_t>(missed)};
  }
};

// The factors of one optimizer step, which finish_step computes.
struct UpdateFactors {
  Real step_size = 0, gradient_scale = 0;
  Real first_correction = 0, second_correction = 0;  // Adam's bias corrections
  Real beta2 = 0, one_minus_beta2 = 0;
};

struct StepState {
  // The host sets these.
  std::uint64_t seed = 0;
  Index epoch = 1;
  double rate = 0, rate_decay = 0, min_rate = 0;
  double warmup = 0;                   // the steps over which the rate rises from 0
  bool is_inverse_sqrt = false;        // whether it then falls with the square root of the step
  double cooldown = 0, last_step = 0;  // the steps at the end of the run over which it falls to 0

  // Each step advances these.
  Index step = 0, batch = 0;  // how many are done: in all, and in this epoch
  Index examples = 0;
  LossStats loss_stats{};
  UpdateFactors factors{};
  Index bad_step = 0;  // the first that met a value that is not finite; no later step changes a weight

  WEFT_FORMULA double current_rate() const {
    const double decayed = rate / (1 + rate_decay * static_cast<double>(examples));
    const auto steps = static_cast<double>(step);
    const double factor = steps < warmup ? steps / warmup : is_inverse_sqrt ? std::sqrt(warmup / steps) : 1;
    const double ending = cooldown > 0 ? (last_step + 1 - steps) / cooldown : 1;
    return (decayed > min_rate ? decayed : min_rate) * (ending < factor ? ending : factor);
  }

  // Different purposes get unrelated draws from the one seed.
  enum Purpose : std::uint32_t { initialization, hold_out, order, resampling, noise, first_dropout };
  WEFT_FORMULA std::uint64_t key(std::uint32_t purpose, Index time) const {
    return random_bits(random_bits(seed, purpose), time);
  }
};

// A span of one.
using StepView = DeviceSpan<const StepState>;

// Runs a body that does the same operations on the same buffers whenever it is given the same shape. The GPU
// captures a CUDA graph on the second such call and replays it from then on; the CPU just calls the body.
class GraphCache {
 public:
  explicit GraphCache(std::function<void()> body);
  ~GraphCache();

  void operator()(Index shape = 0);

 private:
  struct Graphs;
  std::function<void()> body_;
  std::unique_ptr<Graphs> graphs_;
};

// Runs the second on a side stream, concurrently with the first, and joins it. Neither may write what the
// other touches. The first is called first, so a join_streams in it leaves out what the second forks. The CPU
// has no streams, and just calls.
void fork_join(const std::function<void()>& first, const std::function<void()>& second);

// The same for body(0) .. body(count - 1).
inline void fork_join(size_t count, const std::function<void(size_t)>& body) {
  if (count == 1) body(0);
  if (count > 1) fork_join([&] { fork_join(count - 1, body); }, [&] { body(count - 1); });
}

// Runs the body on a side stream, after all operations so far and concurrently with all that follow, until
// join_streams. Until then nothing else may write what the body reads, or touch what it writes. Its kernels
// have a lower priority.
void fork_stream(const std::function<void()>& body);

// Makes later operations wait for every fork_stream. A body of GraphCache must not end without it.
void join_streams();

}  // namespace weft
