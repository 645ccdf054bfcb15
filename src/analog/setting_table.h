// Each analog setting under its name, with its range: the one list that files, options and messages go by.
#pragma once

#include <variant>

#include "analog/settings.h"

namespace weft {

struct Setting {
  // Throws a UsageError that says what was expected.
  void set(std::string_view text) const;
  std::string text() const;

  bool serves(UpdateRule rule) const;

  std::string name;                                            // such as "forward.out_noise"
  std::variant<std::monostate, bool*, int*, double*> value{};  // nothing if there is only one choice
  double least = 0, most = 1e6;
  Names words = {"false", "true"};  // that stand for the choices
  std::vector<UpdateRule> rules{};  // that use it; empty for all
};

// They point into `settings`.
std::vector<Setting> setting_table(AnalogSettings& settings);

// The names and values of those that are in use.
std::vector<std::pair<std::string, std::string>> list_settings(AnalogSettings settings);

}  // namespace weft
