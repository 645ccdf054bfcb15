// The response of devices to pulses.
#include "analog/response.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "analog/devices.h"

namespace weft {
namespace {

// In each direction.
constexpr Index most_samples = 100, most_rows = 10;

// The least of 1, 2, 5, 10, 20, ... and their tenths that is not below the value.
double round_number_from(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double digit : {1, 2, 5}) {
    if (digit * power >= value * (1 - 1e-9)) return digit * power;
  }
  return 10 * power;
}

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

// From pulses and weights to the points of a picture.
struct Axes {
  static constexpr int width = 720, height = 440, left = 70, right = 700, top = 60, bottom = 390;

  double x(Index pulse) const {
    return std::lerp(left, right, static_cast<double>(pulse) / static_cast<double>(pulses));
  }
  double y(double weight) const { return std::lerp(bottom, top, (weight - lowest) / (highest - lowest)); }

  Index pulses;
  double lowest, highest, tick;
};

Axes axes_around(Index pulses, double lowest, double highest) {
  const double tick = round_number_from(highest > lowest ? (highest - lowest) / 8 : 0.1);
  return {pulses, std::floor(lowest / tick) * tick, (std::floor(highest / tick) + 1) * tick, tick};
}

void print_label(OutputFile& out, double x, double y, std::string_view text,
                 std::string_view anchor = "middle", std::string_view color = "#222") {
  out.print("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" fill=\"{}\">{}</text>\n", x, y, anchor, color,
            text);
}

void print_axes(OutputFile& out, const Axes& axes) {
  for (long i = std::lround(axes.lowest / axes.tick); i <= std::lround(axes.highest / axes.tick); ++i) {
    const double weight = static_cast<double>(i) * axes.tick;
    out.print("<path d=\"M{} {:.1f}H{}\" stroke=\"#ddd\"/>\n", Axes::left, axes.y(weight), Axes::right);
    print_label(out, Axes::left - 8, axes.y(weight) + 4, fmt::format("{:g}", weight), "end");
  }
  for (const Index pulse : {Index{0}, axes.pulses / 2, axes.pulses}) {
    out.print("<path d=\"M{:.1f} {}V{}\" stroke=\"#999\"/>\n", axes.x(pulse), Axes::top, Axes::bottom);
    print_label(out, axes.x(pulse), Axes::bottom + 18, std::to_string(pulse));
  }
  print_label(out, std::lerp(Axes::left, Axes::right, 0.25), Axes::bottom + 34, "pulses up");
  print_label(out, std::lerp(Axes::left, Axes::right, 0.75), Axes::bottom + 34, "pulses down");
  print_label(out, Axes::left - 8, Axes::top - 14, "weight", "end");
}

}  // namespace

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

void Response::print_svg(OutputFile& out) const {
  constexpr int shown_devices = 10;
  constexpr const char *grey = "#999", *blue = "#1f77b4", *red = "#d62728";
  using Curve = std::function<double(const Sample&)>;
  std::vector<std::pair<Curve, const char*>> curves;
  for (int i = 0; i < shown_devices; ++i)
    curves.emplace_back([i](const Sample& at) { return at.drawn[i]; }, grey);
  curves.emplace_back([](const Sample& at) { return at.mean(); }, blue);
  curves.emplace_back([](const Sample& at) { return at.nominal; }, red);
  double lowest = 0, highest = 0;
  for (const auto& [curve, color] : curves) {
    for (const Sample& at : samples_) {
      lowest = std::min(lowest, curve(at));
      highest = std::max(highest, curve(at));
    }
  }

  const Axes axes = axes_around(2 * pulses_, lowest, highest);
  out.print(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"13\">\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
      Axes::width, Axes::height);
  const auto across = [](double share) { return std::lerp(Axes::left, Axes::right, share); };
  print_label(out, across(0.5), 22, "Response of the device " + title_);
  print_label(out, across(0.2), Axes::top - 14, "nominal", "middle", red);
  print_label(out, across(0.5), Axes::top - 14, fmt::format("mean of {} devices", devices), "middle", blue);
  print_label(out, across(0.8), Axes::top - 14, fmt::format("{} of them", shown_devices), "middle", grey);
  print_axes(out, axes);
  for (const auto& [curve, color] : curves) {
    out.print("<polyline fill=\"none\" stroke=\"{}\" stroke-width=\"{}\" points=\"", color,
              color == grey ? 0.7 : 2);
    for (const Sample& at : samples_) out.print("{:.1f},{:.1f} ", axes.x(at.pulses), axes.y(curve(at)));
    out.print("\"/>\n");
  }
  out.print("</svg>\n");
}

}  // namespace weft
