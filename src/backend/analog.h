// The kernels of the analog crossbar simulator, which follows aihwkit: noisy reads of a tile through its DAC
// and ADC, and updates by stochastic pulse trains (Gokmen and Vlasov 2016).
#pragma once

#include <limits>

#include "backend/matmul.h"
#include "backend/step.h"

namespace weft {

// A standard normal draw, by Box and Muller. The logarithm and the sine are short series without a branch, so
// that a loop of draws becomes vector code. They are good to 1e-5, and the tails end at 5.4.
WEFT_FORMULA Real normal(std::uint32_t bits) {
  const float u = static_cast<float>(static_cast<std::int32_t>(bits >> 11) + 1) * 0x1p-21F;
  constexpr std::int32_t root_of_half = 0x3F3504F3;
  const auto raw = __builtin_bit_cast(std::int32_t, u);
  const std::int32_t exponent = (raw - root_of_half) >> 23;
  const auto mantissa = __builtin_bit_cast(float, raw - exponent * (1 << 23));
  const Real s = divide(mantissa - 1, mantissa + 1), s2 = s * s;
  const Real log = static_cast<float>(exponent) * 0.69314718F + s * (2 + s2 * (2 / 3.0F + s2 * 0.41F));

  const float t =
      (static_cast<float>(static_cast<std::int32_t>(bits & 2047)) - 1023.5F) * (1.57079633F / 1024);
  const float t2 = t * t;
  const float sine = t * (1 + t2 * (-1 / 6.0F + t2 * (1 / 120.0F + t2 * (-1 / 5040.0F + t2 / 362880.0F))));
  return sqrt(-2 * log) * sine;
}

WEFT_FORMULA Real normal(std::uint64_t key, Index position) {
  return normal(quick_bits(key, static_cast<std::uint32_t>(position)));
}

// One use of noise, such as the backward reads of one tile. Outside training there is no state.
struct NoiseSource {
  std::uint64_t key = 0;
  StepView state{};

  WEFT_FORMULA bool is_training() const { return state.size() > 0; }
  WEFT_FORMULA const StepState& step() const { return *state.raw(); }

  // The key for one purpose in the current step.
  WEFT_FORMULA std::uint64_t now(std::uint64_t purpose) const {
    return random_bits(random_bits(key, purpose), step().step);
  }
};

// A DAC or ADC. The default changes nothing. NaN propagates, so that a diverged run shows in its loss.
struct Converter {
  Real bound = std::numeric_limits<Real>::infinity(), step = 0, noise = 0;

  template <class Lane>
  WEFT_FORMULA Lane round(Lane v) const {
    constexpr Real rounder = Real{1.5} / std::numeric_limits<Real>::epsilon();  // its last bit is worth 1
    return step > 0 ? (divide(v, step) + rounder - rounder) * step : v;
  }

  template <class Lane>
  WEFT_FORMULA Lane clamp(Lane v) const {
    return select(v > bound, bound, select(-bound > v, -bound, v));
  }
};

struct Periphery {
  Converter in{}, out{};
  bool scales_inputs = false;  // by their largest magnitude: noise management
  Real last_factor = 1;        // bound management: inputs are halved while an output clips, up to this factor

  template <class Lane>
  WEFT_FORMULA Lane input_level(Lane scaled, Lane draw) const {
    return in.clamp(in.round(scaled)) + in.noise * draw;
  }

  // Before it is clamped.
  template <class Lane>
  WEFT_FORMULA Lane output_level(Lane sum, Lane draw) const {
    return out.round(sum + out.noise * draw);
  }
};

// One example's input scale and noise key. Each retry of bound management has another factor and fresh noise.
struct Drive {
  std::uint64_t key;
  Real peak;  // what the inputs are divided by, and the outputs multiplied by

  WEFT_FORMULA Real gain(Real factor) const { return peak == 0 ? 0 : 1 / (peak * factor); }
  WEFT_FORMULA std::uint64_t input_key(Real factor) const { return random_bits(key, 2 * Index(factor)); }
  WEFT_FORMULA std::uint64_t output_key(Real factor) const { return random_bits(key, 2 * Index(factor) + 1); }
};

// y = x W' through the periphery, or y = x W. Only the first may have a last_factor above 1.
struct TileRead {
  Periphery periphery{};
  ConstMatrix weights;
  bool is_backward = false;
  ConstVector scales{};  // of the rows of W; may be empty
  ConstMatrix x;
  Matrix y;
  Real unit = 1;  // the x that is the DAC's full scale, unless the periphery scales the inputs
  Write write = Write::overwrite;
  NoiseSource noise;

  // Workspace: the DAC's outputs (like x), the ADC's inputs (like y), and one value for each example.
  Matrix levels{}, sums{};
  DeviceSpan<Drive> drives{};

  WEFT_FORMULA bool scales_x() const { return is_backward && scales.size() > 0; }
  WEFT_FORMULA bool scales_y() const { return !is_backward && scales.size() > 0; }

  // `signature` is the sum of signature_of over the example's inputs; training does not need it.
  WEFT_FORMULA Drive drive(Index example, Real largest, std::uint64_t signature) const {
    const bool is_scaled = periphery.scales_inputs && (largest != 0 || periphery.in.noise == 0);
    return {noise.is_training() ? random_bits(noise.now(0), example) : random_bits(noise.key, signature),
            is_scaled ? largest : unit};
  }
};

// In scoring, a hash of the inputs keys the noise, so that a score does not depend on batching or order.
// Their low bits are left out, since those differ between machines.
WEFT_FORMULA std::uint64_t signature_of(Real x, Index column) {
  return random_bits(__builtin_bit_cast(std::uint32_t, static_cast<float>(x)) >> 18, column);
}

// The DAC: sets the drives and the levels.
void drive_inputs(const TileRead& read);

// The ADC: turns the sums, which are the levels times W, into y. An example that clips is read again here, so
// the host never waits.
void sense_outputs(const TileRead& read);

// aihwkit's LinearStep device. Its step in either direction is step + slope * weight.
struct Resistor {
  static constexpr Index values = 6;

  Real lowest, highest, up_step, down_step, up_slope, down_slope;

  WEFT_FORMULA Real clamp(Real weight) const {
    const Real raised = weight < lowest ? lowest : weight;
    return raised > highest ? highest : raised;
  }
};

// What all the devices of an array share.
struct PulseLaw {
  Real noise = 0;                 // of a step, relative
  bool is_multiplicative = true;  // whether the noise scales the slope's part too
  Real write_noise = 0;           // of the visible weight, absolute

  // The weight after one pulse. `draw` is standard normal.
  WEFT_FORMULA Real pulse(const Resistor& device, Real weight, bool is_up, Real draw) const {
    const Real up = is_up, down = 1 - up;  // a branch would be mispredicted half of the time
    const Real step = up * device.up_step - down * device.down_step;
    const Real slope = (up * device.up_slope - down * device.down_slope) * weight;
    return device.clamp(weight + step + slope + noise * draw * (is_multiplicative ? step + slope : step));
  }
};

struct ResistorArray {
  PulseLaw law;
  Matrix weights;         // the persistent ones, which pulses act on
  Matrix visible;         // what reads see; the same matrix unless there is write noise
  ConstMatrix resistors;  // Resistor::values columns for each weight
  ConstMatrix keeps;      // the factor by which each weight decays in a batch; empty if nothing leaks

  WEFT_FORMULA const Resistor& resistor(Index row, Index column) const {
    return reinterpret_cast<const Resistor*>(resistors.raw(row))[column];
  }

  // A key gives each device one draw of write noise, however often it is stored.
  WEFT_FORMULA void store(Index row, Index column, Real weight, std::uint64_t key) const {
    weights.raw(row)[column] = weight;
    if (law.write_noise > 0)
      visible.raw(row)[column] = weight + law.write_noise * normal(key, row * weights.columns() + column);
  }

  WEFT_FORMULA void leak(Index row, Index column, std::uint64_t key) const {
    store(row, column, resistor(row, column).clamp(keeps.raw(row)[column] * weights.raw(row)[column]), key);
  }
};

// Applies one batch's leakage. Like every change to an array, it does nothing after a bad step.
void leak(const ResistorArray& array, NoiseSource noise);

// 31 slots of one line's pulse train, and the line's sign in the top bit. A word without pulses is 0. Every
// bit is a function of its position, so neither the threads nor the order of the work can change a pulse.
using TrainWord = std::uint32_t;
constexpr int word_slots = 31;
constexpr TrainWord sign_bit = TrainWord{1} << word_slots;

// A device gets a pulse in each slot where its row and its column both have one.
WEFT_FORMULA TrainWord coincidences(TrainWord row, TrainWord column) { return row & column & ~sign_bit; }
WEFT_FORMULA bool goes_up(TrainWord row, TrainWord column) { return ((row ^ column) & sign_bit) != 0; }

WEFT_FORMULA std::uint32_t slot_position(Index line, int slot) {
  return static_cast<std::uint32_t>(line) * 32 + slot;
}

// Whether a line pulses in a slot. The key is that of a word of an example's rows, or of its columns.
WEFT_FORMULA TrainWord train_bit(std::uint64_t key, int slot, Index line, Real probability) {
  const auto bits = static_cast<std::int32_t>(quick_bits(key, slot_position(line, slot)) >> 1);
  return (static_cast<Real>(bits) < probability * Real{0x1p31} ? TrainWord{1} : 0) << slot;
}

WEFT_FORMULA TrainWord with_sign(TrainWord bits, Real value) {
  return bits | (TrainWord{bits != 0} & TrainWord{value < 0}) << word_slots;
}

// |value| is the probability of a pulse in each slot.
WEFT_FORMULA TrainWord draw_word(std::uint64_t key, int slots, Index line, Real value) {
  TrainWord bits = 0;
  for (int slot = 0; slot < slots && value != 0; ++slot) bits |= train_bit(key, slot, line, abs(value));
  return with_sign(bits, value);
}

// The trains of one example: their length, and the factors that turn x and d into probabilities.
struct TrainPlan {
  int length = 0;
  Real x_factor = 0, d_factor = 0;

  WEFT_FORMULA int slots_in(int word) const {
    const int left = length - word * word_slots;
    return left < word_slots ? left : word_slots;
  }
};

struct PulseTrainRules {
  Real step;  // the nominal one of a device
  int desired_length;
  bool balances;   // the probabilities of rows and columns: update management
  bool shortens;   // the trains of small updates: bit-length management
  bool stretches;  // the trains at a high learning rate; only without the other two
  Real d_weight;   // how much larger d counts when balancing

  WEFT_FORMULA Real longest(Real rate) const {
    const auto desired = static_cast<Real>(desired_length);
    return stretches && rate > step * desired ? std::ceil(std::fmin(rate / step, Real{0x1p30})) : desired;
  }

  // From the largest magnitudes in x and d.
  WEFT_FORMULA TrainPlan plan(Real rate, Real x_peak, Real d_peak) const {
    const Real weighted = d_weight * d_peak, wanted = rate / step * x_peak * weighted;
    if (!(wanted > 0) || !std::isfinite(wanted)) return {};
    const auto desired = static_cast<Real>(desired_length);
    const Real given = wanted < desired ? wanted : desired;  // a step that is too large clips d, never x
    const Real length = shortens ? std::ceil(given) : longest(rate);
    const Real plain = length > desired ? 1 : sqrt(rate / step / length);
    if (!balances) return {static_cast<int>(length), plain, plain};
    const Real x_factor = plain * sqrt(weighted * (given / wanted) / x_peak);
    return {static_cast<int>(length), x_factor, plain * plain / x_factor};
  }
};

// A constant, or a multiple of the optimizer's current step size.
struct PulseRate {
  Real constant = 0, of_step_size = 0;

  WEFT_FORMULA Real at(Real step_size) const { return constant + of_step_size * step_size; }
};

// The keys of one update. A train is one word of one example.
struct PulseKeys {
  WEFT_FORMULA explicit PulseKeys(NoiseSource noise)
      : trains(noise.now(0)), pulses(noise.now(1)), writing(noise.now(2)) {}

  WEFT_FORMULA static Index train(Index example, int word) { return example + (Index{word} << 32); }
  WEFT_FORMULA std::uint64_t of_rows(Index train) const { return random_bits(trains, 2 * train); }
  WEFT_FORMULA std::uint64_t of_columns(Index train) const { return random_bits(trains, 2 * train + 1); }

  // The noise of the n-th pulse at a column is normal(of_pulses(train, row), slot_place(column, n)).
  WEFT_FORMULA std::uint64_t of_pulses(Index train, Index row) const {
    return random_bits(random_bits(pulses, train), row);
  }

  std::uint64_t trains, pulses, writing;
};

// The weight after the pulses of one word, one after another. The key is from PulseKeys::of_pulses.
WEFT_FORMULA Real take_pulses(const PulseLaw& law, const Resistor& device, Real weight, TrainWord row_word,
                              TrainWord column_word, std::uint64_t key, Index column) {
  int n = 0;
  for (TrainWord left = coincidences(row_word, column_word); left != 0; left &= left - 1, ++n) {
    const Real draw = law.noise > 0 ? normal(key, slot_position(column, n)) : 0;
    weight = law.pulse(device, weight, goes_up(row_word, column_word), draw);
  }
  return weight;
}

// On average W -= rate * d_scale * d' x, one example after another.
struct PulsedUpdate {
  ResistorArray array;
  PulseTrainRules rules;
  PulseRate rate;
  ConstMatrix x, d;
  Real d_scale;
  ConstVector scales;  // of the rows of W, by which d is divided; may be empty
  NoiseSource noise;
  int words = 0;                    // enough for the longest train
  DeviceSpan<TrainWord> scratch{};  // scratch_size() values

  WEFT_FORMULA Index trains() const { return x.rows() * words; }
  WEFT_FORMULA Index scratch_size() const { return trains() * (2 * x.columns() + 1 + d.columns()); }

  WEFT_FORMULA Real d_at(Index example, Index row) const {
    const Real value = d_scale * d.raw(example)[row];
    return scales.size() > 0 ? value / scales.raw()[row] : value;
  }

  WEFT_FORMULA TrainPlan plan(Real x_peak, Real d_peak) const {
    return rules.plan(rate.at(noise.step().factors.step_size), x_peak, d_peak);
  }
};

// Call it after finish_step, which sets the step size.
void pulse_update(const PulsedUpdate& update);

// The rest serves Tiki-Taka and mixed-precision updates. Their schedules follow the step number, which
// finish_step has just advanced, so they store no counters.
// ColumnChoice sets one-hot rows of x, which read the next columns of an array in turn.
struct ColumnChoice {
  Matrix x;
  Index every;  // in the steps between, x is 0
  StepView state;

  WEFT_FORMULA void operator()(Index row, Index column) const {
    const Index step = state.raw()->step, earlier = (step / every - 1) * x.rows() + row;
    x.raw(row)[column] = step % every == 0 && earlier % x.columns() == column ? 1 : 0;
  }
};

void choose_columns(const ColumnChoice& choice);

// sum = gamma * fast + slow
void blend(Real gamma, ConstMatrix fast, ConstMatrix slow, Matrix sum);

// Mixed precision: adds a step of SGD to the digital remainders. When a transfer is due, their whole
// multiples of the granularity go to the devices, each row as an example that has d = 1 on that row alone.
struct GranuleTransfer {
  ResistorArray array;
  PulseTrainRules rules;
  ConstMatrix gradient;  // summed over the batch
  ConstVector scales;    // of its rows, by which it is divided; may be empty
  Matrix remainders;
  Real granule, rate;
  Index every;
  NoiseSource noise;

  WEFT_FORMULA bool is_due() const { return noise.step().step > 1 && (noise.step().step - 1) % every == 0; }

  WEFT_FORMULA Real step_size(Index row) const {
    return noise.step().factors.step_size / (scales.size() > 0 ? scales.raw()[row] : 1);
  }

  // Returns the magnitude of the new remainder.
  WEFT_FORMULA Real accumulate(Index row, Index column, Real step) const {
    return abs(remainders.raw(row)[column] += step * gradient.raw(row)[column]);
  }

  WEFT_FORMULA TrainPlan plan(Real largest) const {
    return rules.plan(rate, std::trunc(largest / granule), 1);
  }

  WEFT_FORMULA void transfer(Index row, Index column, const TrainPlan& trains, const PulseKeys& keys) const {
    Real& remainder = remainders.raw(row)[column];
    if (abs(remainder) < granule) return;
    const Real granules = std::trunc(remainder / granule);
    remainder -= granule * granules;
    Real weight = array.weights.raw(row)[column];
    bool is_touched = false;
    for (int word = 0; trains.slots_in(word) > 0; ++word) {
      const Index train = PulseKeys::train(row, word);
      const int slots = trains.slots_in(word);
      const TrainWord of_row = draw_word(keys.of_rows(train), slots, row, trains.d_factor);
      const TrainWord of_column =
          draw_word(keys.of_columns(train), slots, column, trains.x_factor * granules);
      weight = take_pulses(array.law, array.resistor(row, column), weight, of_row, of_column,
                           keys.of_pulses(train, row), column);
      is_touched = is_touched || coincidences(of_row, of_column) != 0;
    }
    if (is_touched) array.store(row, column, weight, keys.writing);
  }
};

void transfer_granules(const GranuleTransfer& op);

}  // namespace weft
