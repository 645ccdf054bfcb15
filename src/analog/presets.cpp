// The presets, with the numbers that aihwkit fitted to published measurements.
#include "analog/presets.h"

#include "base/unicode.h"

namespace weft {
namespace {

// Measured devices come with a wider and noisier output.
AnalogSettings measured(std::string name, const DeviceSettings& device) {
  AnalogSettings settings{.preset = std::move(name), .device = device};
  for (ReadSettings* read : {&settings.forward, &settings.backward, &settings.transfer_forward}) {
    read->out_bound = 20;
    read->out_noise = 0.1;
  }
  return settings;
}

DeviceSettings constant_step(DeviceSettings device) {
  device.gamma_up_dtod = device.gamma_down_dtod = 0;
  return device;
}

DeviceSettings electrochemical(DeviceSettings device) {
  device.dw_min_dtod = 0.1;
  device.w_min_dtod = device.w_max_dtod = 0.05;
  return device;
}

std::vector<AnalogSettings> all_presets() {
  return {
      {.preset = "float"},
      measured("capacitor", {.dw_min = 0.005,
                             .dw_min_dtod = 0.1,
                             .mult_noise = false,
                             .w_min = -1,
                             .w_max = 1,
                             .w_min_dtod = 0.07,
                             .w_max_dtod = 0.07,
                             .up_down_dtod = 0.06,
                             .gamma_up = 0.05,
                             .gamma_down = 0.05,
                             .gamma_up_dtod = 0.01,
                             .gamma_down_dtod = 0.01,
                             .lifetime = 1e6,
                             .lifetime_dtod = 0.3}),
      measured("ecram", electrochemical({.dw_min = 0.002,
                                         .w_min = -0.8276,
                                         .w_max = 1.1724,
                                         .gamma_up = 0.1153,
                                         .gamma_down = 0.5085})),
      measured("ecram-mo", electrochemical({.dw_min = 0.00028214,
                                            .dw_min_std = 2,
                                            .w_min = -0.8286,
                                            .w_max = 1.1714,
                                            .gamma_up = 0.4152,
                                            .gamma_down = 0.7342})),
      measured("idealized", constant_step({.dw_min = 0.0002, .w_min = -1, .w_max = 1, .up_down_dtod = 0})),
      measured("gokmen-vlasov", constant_step({.dw_min = 0.0016, .w_min = -1, .w_max = 1})),
      {.preset = "linear-step"},
      {.preset = "soft-bounds",
       .device = constant_step({.gamma_up = 1, .gamma_down = 1, .mean_bound_reference = false})},
      {.preset = "constant-step", .device = constant_step({})},
  };
}

}  // namespace

std::string plain_spelling(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char letter) { return letter == '-' || letter == '_'; });
  return plain;
}

Names preset_names() {
  Names names;
  for (const AnalogSettings& each : all_presets()) names.push_back(each.preset);
  return names;
}

std::optional<AnalogSettings> preset_named(std::string_view name) {
  for (const AnalogSettings& each : all_presets()) {
    if (plain_spelling(each.preset) == plain_spelling(name)) return each;
  }
  return std::nullopt;
}

}  // namespace weft
