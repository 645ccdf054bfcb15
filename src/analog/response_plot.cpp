// Draws the response of devices to pulses, as SVG.
#include <algorithm>
#include <cmath>
#include <functional>

#include "analog/response.h"

namespace weft {
namespace {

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
