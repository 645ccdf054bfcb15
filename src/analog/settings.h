// The settings of an analog crossbar, from presets, files, options and model files. The names and defaults
// are those of IBM's aihwkit 1.1.
#pragma once

#include <cstdint>

#include "base/strings.h"
#include "io/model_file.h"

namespace weft {

// The LinearStep device. "dtod" is device-to-device variation, and "std" cycle-to-cycle.
struct DeviceSettings {
  double dw_min = 0.001, dw_min_dtod = 0.3;
  bool dw_min_dtod_log_normal = false;
  double dw_min_std = 0.3;
  bool mult_noise = true;
  double w_min = -0.6, w_max = 0.6, w_min_dtod = 0.3, w_max_dtod = 0.3;
  double up_down = 0, up_down_dtod = 0.01;
  double gamma_up = 0, gamma_down = 0, gamma_up_dtod = 0.05, gamma_down_dtod = 0.05;
  bool enforce_consistency = true, mean_bound_reference = true, allow_increasing = false;
  bool reverse_up = false, reverse_down = false;
  double reverse_offset = 0.01;
  double write_noise_std = 0;
  bool apply_write_noise_on_set = true;
  double corrupt_devices_prob = 0, corrupt_devices_range = 0.1;
  double lifetime = 0, lifetime_dtod = 0;

  bool operator==(const DeviceSettings&) const = default;
};

// The periphery of a read: the DAC (inp_), the ADC (out_), and bound management (bm).
struct ReadSettings {
  bool is_perfect = false;
  double inp_bound = 1, inp_res = 1.0 / 126, inp_noise = 0;
  double out_bound = 12, out_res = 1.0 / 510, out_noise = 0.06;
  bool noise_management = true, bound_management = true;
  int max_bm_factor = 1000;
  double max_bm_res = 0.25;
};

// Stochastic pulse trains. "bl" is their bit length.
struct PulseSettings {
  int desired_bl = 31;
  bool update_management = true, update_bl_management = true, fixed_bl = true;
  double um_grad_scale = 1;
};

struct MappingSettings {
  int max_input_size = 512, max_output_size = 512;
  double weight_scaling_omega = 0;
  bool weight_scaling_columnwise = false;

  bool operator==(const MappingSettings&) const = default;
};

enum class UpdateRule { sgd, tiki_taka, mixed };
inline Names names_of(UpdateRule) { return {"sgd", "tiki-taka", "mixed"}; }

struct TransferSettings {
  int transfer_every = 1;
  double transfer_lr = 1;

  // Tiki-Taka
  double gamma = 0, fast_lr = 1;
  bool scale_transfer_lr = true;
  int n_reads_per_transfer = 1;

  // Mixed precision
  double granularity = 0;
};

struct AnalogSettings {
  std::string preset = "linear-step";  // that these started from
  UpdateRule rule = UpdateRule::sgd;
  DeviceSettings device{};
  ReadSettings forward{}, backward{}, transfer_forward{.noise_management = false, .bound_management = false};
  PulseSettings update{}, transfer_update{};
  MappingSettings mapping{};
  TransferSettings transfer{};

  bool serves_output_layer = false;
  std::uint64_t seed = 1;

  // The floating-point baseline, which has no device.
  bool is_float() const { return preset == "float"; }

  // Whether a model's stored arrays are right for both.
  bool has_same_arrays(const AnalogSettings& other) const {
    return rule == other.rule && device == other.device && mapping == other.mapping &&
           transfer.gamma == other.transfer.gamma && serves_output_layer == other.serves_output_layer;
  }
};

// What the user asked for.
struct AnalogRequest {
  std::string source;  // a preset's name or a file's; empty for none
  Names changes;       // each is NAME=VALUE
  std::optional<UpdateRule> rule;
  bool serves_output_layer = false;
  std::optional<std::uint64_t> seed;
  bool only_reads = false;  // then a change that only training could notice is refused
};

// The preset or file with all else that was asked for. Nothing if there is no source.
std::optional<AnalogSettings> read_settings(const AnalogRequest& request);

// The same, starting from these settings in place of the source.
AnalogSettings changed_settings(AnalogSettings settings, const AnalogRequest& request);

// As the text of a file that read_settings accepts.
std::string settings_file(const AnalogSettings& settings);

// In a line: the preset, the rule and what differs from the preset.
std::string summarize(const AnalogSettings& settings);

// A model's options. Those of the float preset are none at all.
void record_settings(const AnalogSettings& settings, Metadata& options);
std::optional<AnalogSettings> recorded_settings(const ModelFile& file);

}  // namespace weft
