// The response of devices to pulses.
#include "analog/response.h"

#include <algorithm>
#include <numeric>

#include "analog/devices.h"

namespace weft {
namespace {

// In each direction.
constexpr Index most_samples = 100, most_rows = 10;

// The visible weight after each of these numbers of pulses, of which the first `ups` go up.
std::vector<double> follow_device(const DeviceSettings& settings, std::uint64_t key, Index ups,
                                  const std::vector<Index>& stops) {
  const Resistor device = draw_device(settings, key).resistor;
  const PulseLaw law = law_of(settings);
  const std::uint64_t pulse_key = random_bits(~key, 0), write_key = random_bits(~key, 1);
  std::vector<double> visible;
  Real weight = device.clamp(0);
  Index sent = 0;
  for (const Index stop : stops) {
    for (; sent < stop; ++sent) weight = law.pulse(device, weight, sent < ups, normal(pulse_key, sent));
    visible.push_back(weight + law.write_noise * normal(write_key, stop));
  }
  return visible;
}

}  // namespace

double round_number_from(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double digit : {1, 2, 5}) {
    if (digit * power >= value * (1 - 1e-9)) return digit * power;
  }
  return 10 * power;
}

Index Response::usual_pulses(const DeviceSettings& device) {
  return std::llround(round_number_from(std::clamp(device.w_max / device.dw_min, 10.0, 1e5)));
}

Response::Response(const AnalogSettings& settings, Index pulses) : title_(settings.preset), pulses_(pulses) {
  std::vector<Index> stops;
  for (Index i = 0; i <= 2 * most_samples; ++i) stops.push_back(i * pulses / most_samples);
  const std::vector<double> ideal = follow_device(nominal(settings.device), 0, pulses, stops);
  for (size_t i = 0; i < stops.size(); ++i) samples_.push_back({stops[i], ideal[i], {}});
  for (int device = 0; device < devices; ++device) {
    const std::vector<double> path =
        follow_device(settings.device, random_bits(settings.seed, device), pulses, stops);
    for (size_t i = 0; i < stops.size(); ++i) samples_[i].drawn.push_back(path[i]);
  }
}

double Response::Sample::mean() const { return std::accumulate(drawn.begin(), drawn.end(), 0.0) / devices; }

double Response::Sample::deviation() const {
  const double middle = mean();
  double squares = 0;
  for (const double weight : drawn) squares += (weight - middle) * (weight - middle);
  return std::sqrt(squares / (devices - 1));
}

void Response::print_table(OutputFile& out) const {
  out.print("up\tdown\tnominal\tmean\tsd\n");
  Index printed = -1;
  for (size_t i = 0; i < samples_.size(); i += most_samples / most_rows) {
    const Sample& at = samples_[i];
    if (std::exchange(printed, at.pulses) == at.pulses) continue;
    const Index ups = std::min(at.pulses, pulses_);
    out.print("{}\t{}\t{:.6f}\t{:.6f}\t{:.6f}\n", ups, at.pulses - ups, at.nominal, at.mean(),
              at.deviation());
  }
}

}  // namespace weft
