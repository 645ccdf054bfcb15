// The names and ranges of the settings, and reading and checking them.
#include "analog/settings.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <variant>

#include "analog/presets.h"
#include "base/error.h"
#include "base/logging.h"
#include "io/line_reader.h"

namespace weft {
namespace {

// ---- The name and range of each setting: the one table that files, options and messages go by

// A number, or a fraction such as 1/126.
std::optional<double> parse_fraction(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return parse_number<double>(text);
  const auto above = parse_number<double>(trim(text.substr(0, slash)));
  const auto below = parse_number<double>(trim(text.substr(slash + 1)));
  return above && below && *below != 0 ? std::optional(*above / *below) : std::nullopt;
}

// The shorter of the number and 1/N, if that is just as exact.
std::string show_fraction(double value) {
  const std::string plain = fmt::format("{}", value);
  const double below = value > 0 ? std::round(1 / value) : 0;
  return plain.size() > 12 && below > 0 && 1 / below == value ? fmt::format("1/{}", below) : plain;
}

struct Setting {
  std::string name;                                            // such as "forward.out_noise"
  std::variant<std::monostate, bool*, int*, double*> value{};  // nothing if there is only one choice
  double least = 0, most = 1e6;
  Names words = {"false", "true"};  // that stand for the choices
  std::vector<UpdateRule> rules{};  // that use it; empty for all

  bool serves(UpdateRule rule) const { return rules.empty() || std::ranges::count(rules, rule) > 0; }

  // Throws a UsageError that says what was expected.
  void set(std::string_view text) const {
    const auto* const whole = std::get_if<int*>(&value);
    const auto* const real = std::get_if<double*>(&value);
    if (whole != nullptr || real != nullptr) {
      const double number = parse_fraction(text).value_or(NAN);
      if (!(number >= least && number <= most) || (whole != nullptr && number != std::floor(number)))
        throw UsageError("expected a {}number from {:g} to {:g}", whole != nullptr ? "whole " : "", least,
                         most);
      if (whole != nullptr) **whole = static_cast<int>(number);
      if (real != nullptr) **real = number;
      return;
    }
    // Python writes a choice as NoiseManagementType.ABS_MAX.
    constexpr std::string_view type = "Type.";
    if (const size_t at = text.find(type); at != std::string_view::npos) text.remove_prefix(at + type.size());
    const auto found = std::ranges::find(words, plain_spelling(text), plain_spelling);
    if (found == words.end()) throw UsageError("expected {}", join_list(words, " or "));
    if (const auto* const choice = std::get_if<bool*>(&value)) **choice = found != words.begin();
  }

  std::string text() const {
    if (const auto* const whole = std::get_if<int*>(&value)) return std::to_string(**whole);
    if (const auto* const real = std::get_if<double*>(&value)) return show_fraction(**real);
    const auto* const choice = std::get_if<bool*>(&value);
    return words[choice != nullptr && **choice ? 1 : 0];
  }
};

using Settings = std::vector<Setting>;

constexpr double tiny = 1e-9, huge = 1e6;

Settings settings_of(DeviceSettings& device) {
  return {{"dw_min", &device.dw_min, tiny},
          {"dw_min_dtod", &device.dw_min_dtod, 0, 10},
          {"dw_min_dtod_log_normal", &device.dw_min_dtod_log_normal},
          {"dw_min_std", &device.dw_min_std},
          {"mult_noise", &device.mult_noise},
          {"w_min", &device.w_min, -huge, 0},
          {"w_max", &device.w_max},
          {"w_min_dtod", &device.w_min_dtod},
          {"w_max_dtod", &device.w_max_dtod},
          {"up_down", &device.up_down, -1, 1},
          {"up_down_dtod", &device.up_down_dtod},
          {"gamma_up", &device.gamma_up, -huge},
          {"gamma_down", &device.gamma_down, -huge},
          {"gamma_up_dtod", &device.gamma_up_dtod},
          {"gamma_down_dtod", &device.gamma_down_dtod},
          {"enforce_consistency", &device.enforce_consistency},
          {"mean_bound_reference", &device.mean_bound_reference},
          {"allow_increasing", &device.allow_increasing},
          {"reverse_up", &device.reverse_up},
          {"reverse_down", &device.reverse_down},
          {"reverse_offset", &device.reverse_offset},
          {"write_noise_std", &device.write_noise_std},
          {"apply_write_noise_on_set", &device.apply_write_noise_on_set},
          {"corrupt_devices_prob", &device.corrupt_devices_prob, 0, 1},
          {"corrupt_devices_range", &device.corrupt_devices_range, -huge},
          {"lifetime", &device.lifetime, 0, 1e30},
          {"lifetime_dtod", &device.lifetime_dtod}};
}

Settings settings_of(ReadSettings& read) {
  return {{"is_perfect", &read.is_perfect},
          {"inp_bound", &read.inp_bound, tiny},
          {"inp_res", &read.inp_res, -huge, 1 / tiny},
          {"inp_noise", &read.inp_noise},
          {"out_bound", &read.out_bound, tiny},
          {"out_res", &read.out_res, -huge, 1 / tiny},
          {"out_noise", &read.out_noise},
          {.name = "noise_management", .value = &read.noise_management, .words = {"none", "abs_max"}},
          {.name = "bound_management", .value = &read.bound_management, .words = {"none", "iterative"}},
          {"max_bm_factor", &read.max_bm_factor, 1},
          {"max_bm_res", &read.max_bm_res}};
}

Settings settings_of(PulseSettings& pulses) {
  return {{"desired_bl", &pulses.desired_bl, 1, 10000},
          {"update_management", &pulses.update_management},
          {"update_bl_management", &pulses.update_bl_management},
          {"fixed_bl", &pulses.fixed_bl},
          {"um_grad_scale", &pulses.um_grad_scale, tiny},
          {.name = "pulse_type", .words = {"stochastic_compressed"}}};
}

Settings settings_of(MappingSettings& mapping) {
  return {{"max_input_size", &mapping.max_input_size, 0, 1e9},
          {"max_output_size", &mapping.max_output_size, 0, 1e9},
          {.name = "digital_bias", .words = {"true"}},
          {"weight_scaling_omega", &mapping.weight_scaling_omega},
          {"weight_scaling_columnwise", &mapping.weight_scaling_columnwise}};
}

// The table points into `settings`.
Settings setting_table(AnalogSettings& settings) {
  Settings table;
  const auto add = [&](const char* group, const Settings& members,
                       const std::vector<UpdateRule>& rules = {}) {
    for (const Setting& member : members) {
      Setting& added = table.emplace_back(member);
      added.name = fmt::format("{}.{}", group, member.name);
      added.rules = rules;
    }
  };
  using enum UpdateRule;
  TransferSettings& transfer = settings.transfer;
  add("device", settings_of(settings.device));
  add("device", {{"transfer_every", &transfer.transfer_every, 1}, {"transfer_lr", &transfer.transfer_lr}},
      {tiki_taka, mixed});
  add("device",
      {{"gamma", &transfer.gamma},
       {"fast_lr", &transfer.fast_lr},
       {"scale_transfer_lr", &transfer.scale_transfer_lr},
       {"n_reads_per_transfer", &transfer.n_reads_per_transfer, 1}},
      {tiki_taka});
  add("device", {{"granularity", &transfer.granularity}}, {mixed});
  add("forward", settings_of(settings.forward));
  add("backward", settings_of(settings.backward));
  add("update", settings_of(settings.update));
  add("mapping", settings_of(settings.mapping));
  add("transfer_forward", settings_of(settings.transfer_forward), {tiki_taka});
  add("transfer_update", settings_of(settings.transfer_update), {tiki_taka});
  return table;
}

// The names and values of the settings that are in use.
Properties list_settings(AnalogSettings settings) {
  Properties list;
  for (const Setting& each : setting_table(settings)) {
    if (!settings.is_float() && each.serves(settings.rule)) list.emplace_back(each.name, each.text());
  }
  return list;
}

// ---- Changing settings by name

// The two lines of a file that are not parameters, and the prefix of the others among a model's options.
constexpr const char *preset_key = "preset", *rule_key = "update_rule", *option_prefix = "analog-set ";

// A value may stand in quotes.
std::pair<std::string, std::string> split_assignment(std::string_view text, const std::string& place) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    throw UsageError("{}: {} has no '='; write name=value, such as dw_min=0.002", place, quote(text));
  std::string_view value = trim(text.substr(equals + 1));
  if (value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\''))
    value = value.substr(1, value.size() - 2);
  return {std::string(trim(text.substr(0, equals))), std::string(value)};
}

// Whether the setting affects a forward read, or programming devices to given weights.
bool affects_scores(std::string_view name) {
  const auto is_prefix = [&](std::string_view start) { return name.starts_with(start); };
  constexpr std::string_view starts[] = {
      "forward.",       "mapping.",      "device.w_", "device.write_noise", "device.apply_write_noise",
      "device.corrupt", "device.enforce"};
  return name == "device.dw_min" || name == "device.gamma" || std::ranges::any_of(starts, is_prefix);
}

// Remembers where each setting was given, so that an error can name the place. It throws only UsageErrors.
class SettingsEditor {
 public:
  explicit SettingsEditor(AnalogSettings start)
      : settings_(std::move(start)), table_(setting_table(settings_)) {}

  void read_file(const std::string& path) {
    std::map<std::string, Index> line_of;
    LineReader in(path);
    for (std::string_view line; in.next(line);) {
      line = trim(line.substr(0, line.find('#')));
      if (line.empty()) continue;
      const std::string place = fmt::format("{}:{}", in.name(), in.line_number());
      const auto [name, value] = split_assignment(line, place);
      if (const auto [seen, is_new] = line_of.emplace(name, in.line_number()); !is_new)
        throw UsageError("{}: {} is already set on line {}; delete one", place, quote(name), seen->second);
      if (name == preset_key && line_of.size() > 1)
        throw UsageError("{}: the preset would undo the lines above it; move it to the top", place);
      if (name == preset_key) {
        start_from(value, place);
      } else if (name == rule_key) {
        choose_rule(value, place);
      } else {
        set(name, value, place);
      }
    }
    if (line_of.empty())
      throw UsageError("{}: there are no settings in it; write lines such as 'dw_min = 0.002'", in.name());
  }

  void start_from(const std::string& preset, const std::string& place) {
    const std::optional<AnalogSettings> found = preset_named(preset);
    if (!found)
      throw UsageError("{}: there is no preset {}; choose from {}", place, quote(preset),
                       join_list(preset_names(), ", "));
    settings_ = *found;
  }

  void choose_rule(const std::string& name, const std::string& place) {
    const std::optional<UpdateRule> rule = choice_named<UpdateRule>(name);
    if (!rule)
      throw UsageError("{}: {} cannot be {}; expected {}", place, rule_key, quote(name),
                       join_list(names_of(UpdateRule()), " or "));
    settings_.rule = *rule;
  }

  // A name without its group matches every group but those of transfers. Returns the full names.
  Names set(const std::string& name, const std::string& value, const std::string& place) {
    Names found;
    for (const Setting& each : table_) {
      if (each.name != name &&
          (each.name.starts_with("transfer_") || each.name.substr(each.name.find('.') + 1) != name))
        continue;
      try {
        each.set(value);
      } catch (const UsageError& wrong) {
        throw UsageError("{}: {} cannot be {}; {}", place, name, quote(value), wrong.what());
      }
      place_of_[each.name] = place;
      found.push_back(each.name);
    }
    if (name == rule_key)
      throw UsageError("{}: {} is no parameter; train with {}", place, rule_key,
                       option_name("analog-update"));
    if (found.empty())
      throw UsageError("{}: unknown parameter {}; 'weft-info {}' lists those that are simulated", place,
                       quote(name), option_name("analog", "ecram"));
    return found;
  }

  // Makes the request's changes, and checks the whole.
  AnalogSettings finish(const AnalogRequest& request) {
    settings_.rule = request.rule.value_or(settings_.rule);
    settings_.seed = request.seed.value_or(settings_.seed);
    settings_.serves_output_layer = settings_.serves_output_layer || request.serves_output_layer;
    for (const std::string& change : request.changes) {
      const auto [name, value] = split_assignment(change, change_option_);
      const Names names = set(name, value, change_option_);
      if (request.only_reads && std::ranges::none_of(names, affects_scores))
        throw UsageError("{}: {} acts only in training; give it to weft-cslm", change_option_, name);
    }
    refuse_unused_settings();
    refuse_conflicts();
    warn_of_unused_changes(request.only_reads);
    return settings_;
  }

 private:
  void refuse_unused_settings() const {
    if (settings_.is_float() && settings_.rule != UpdateRule::sgd)
      throw UsageError("the preset float has no device for the update rule {}; leave the rule out",
                       name_of(settings_.rule));
    for (const Setting& each : table_) {
      const auto given = place_of_.find(each.name);
      if (given == place_of_.end()) continue;
      if (settings_.is_float())
        throw UsageError("{}: the preset float has no device, so no {}; choose another preset", given->second,
                         each.name);
      if (!each.serves(settings_.rule)) {
        throw UsageError("{}: {} has no effect with the update rule {}; train with {}, or leave it out",
                         given->second, each.name, name_of(settings_.rule),
                         option_name("analog-update", name_of(each.rules[0])));
      }
    }
  }

  // No preset has a conflict, so at least one of the two settings was given.
  void refuse_conflicts() const {
    const auto text_of = [&](const std::string& name) {
      return std::ranges::find(table_, name, &Setting::name)->text();
    };
    const auto refuse_if = [&](bool conflicts, const std::string& first, const std::string& second) {
      if (!conflicts) return;
      throw UsageError("{}: {} = {} conflicts with {} = {}; change one of them",
                       place_of_.at(place_of_.contains(first) ? first : second), first, text_of(first),
                       second, text_of(second));
    };
    const DeviceSettings& device = settings_.device;
    refuse_if(device.reverse_up && !device.mult_noise, "device.reverse_up", "device.mult_noise");
    refuse_if(device.reverse_down && !device.mult_noise, "device.reverse_down", "device.mult_noise");
    refuse_if(device.w_min == device.w_max, "device.w_min", "device.w_max");
    const auto check_read = [&](const std::string& group, const ReadSettings& read) {
      refuse_if(read.noise_management && read.inp_bound != 1 && !read.is_perfect, group + ".inp_bound",
                group + ".noise_management");
    };
    check_read("forward", settings_.forward);
    check_read("backward", settings_.backward);
    check_read("transfer_forward", settings_.transfer_forward);
  }

  // A file may list every parameter, but a single change is meant to make a difference.
  void warn_of_unused_changes(bool only_reads) const {
    const auto check = [&](const std::string& name, bool is_unused, std::string_view reason) {
      if (is_unused && place_of_.contains(name) && place_of_.at(name) == change_option_)
        warn("{}: {} has no effect {}", change_option_, name, reason);
    };
    const DeviceSettings& device = settings_.device;
    const bool is_mixed = settings_.rule == UpdateRule::mixed;
    check("mapping.weight_scaling_columnwise", settings_.mapping.weight_scaling_omega == 0,
          "while weight_scaling_omega is 0");
    check("device.lifetime_dtod", device.lifetime == 0, "while lifetime is 0");
    check("device.reverse_offset", !device.reverse_up && !device.reverse_down,
          "without reverse_up or reverse_down");
    check("device.dw_min", only_reads && device.write_noise_std == 0, "on scores without write noise");
    check("update.update_bl_management", is_mixed, "with the update rule mixed, which always has it");
    for (const char* name : {"update.update_management", "update.fixed_bl"})
      check(name, is_mixed || settings_.update.update_bl_management, "under update_bl_management");
  }

  AnalogSettings settings_;
  const Settings table_;
  const std::string change_option_ = option_name("analog-set");
  std::map<std::string, std::string> place_of_;
};

}  // namespace

std::optional<AnalogSettings> read_settings(const AnalogRequest& request) {
  if (request.source.empty()) return std::nullopt;
  if (const std::optional<AnalogSettings> preset = preset_named(request.source))
    return changed_settings(*preset, request);
  std::error_code ignored;  // opening the file explains it
  if (request.source != "-" && !std::filesystem::exists(request.source, ignored) && !ignored) {
    throw UsageError("{} is neither a file nor a preset; the presets are {}",
                     option_name("analog", quote(request.source)), join_list(preset_names(), ", "));
  }
  SettingsEditor editor({});
  editor.read_file(request.source);
  return editor.finish(request);
}

AnalogSettings changed_settings(AnalogSettings settings, const AnalogRequest& request) {
  return SettingsEditor(std::move(settings)).finish(request);
}

std::string settings_file(const AnalogSettings& settings) {
  std::string text =
      fmt::format("{} = {}\n{} = {}\n", preset_key, settings.preset, rule_key, name_of(settings.rule));
  for (const auto& [name, value] : list_settings(settings)) text += fmt::format("{} = {}\n", name, value);
  return text;
}

std::string summarize(const AnalogSettings& settings) {
  AnalogSettings start = preset_named(settings.preset).value();
  start.rule = settings.rule;
  const auto ours = list_settings(settings), usual = list_settings(start);
  std::string text = fmt::format("{}, updated by {}", settings.preset, name_of(settings.rule));
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i] != usual[i]) text += fmt::format(", {} = {}", ours[i].first, ours[i].second);
  }
  return text;
}

void record_settings(const AnalogSettings& settings, Metadata& options) {
  std::erase_if(options, [](const auto& option) { return option.first.starts_with("analog"); });
  if (settings.is_float()) return;
  options["analog"] = settings.preset;
  options["analog-update"] = name_of(settings.rule);
  options["analog-output"] = settings.serves_output_layer ? "true" : "false";
  options["seed"] = std::to_string(settings.seed);
  for (const auto& [name, value] : list_settings(settings)) options[option_prefix + name] = value;
}

std::optional<AnalogSettings> recorded_settings(const ModelFile& file) {
  if (!file.options.contains("analog")) return std::nullopt;
  const auto option = [&](const std::string& name) {
    if (!file.options.contains(name)) throw file.damaged(fmt::format("it lacks the option {}", name));
    return file.options.at(name);
  };
  try {
    const std::string place = "in its analog settings";
    SettingsEditor editor({});
    editor.start_from(option("analog"), place);
    editor.choose_rule(option("analog-update"), place);
    for (const auto& [name, value] : file.options) {
      if (name.starts_with(option_prefix))
        editor.set(name.substr(std::string_view(option_prefix).size()), value, place);
    }
    AnalogRequest rest;
    rest.serves_output_layer = option("analog-output") == "true";
    rest.seed = parse_number<std::uint64_t>(option("seed"));
    if (!rest.seed) throw file.damaged("it has no valid option seed");
    return editor.finish(rest);
  } catch (const UsageError& wrong) {
    const std::string_view message = wrong.what();
    throw file.damaged(message.substr(0, message.find(';')));
  }
}

}  // namespace weft
