// Changes analog settings by their names, and checks the result.
#pragma once

#include <map>

#include "analog/request.h"
#include "analog/setting_table.h"

namespace weft {

// The two lines of a file that are no parameters.
constexpr const char *preset_key = "preset", *rule_key = "update_rule";

// Remembers where each setting was given, so that a conflict can name the place. All faults are UsageErrors.
class SettingsEditor {
 public:
  explicit SettingsEditor(AnalogSettings start)
      : settings_(std::move(start)), table_(setting_table(settings_)) {}

  void read_file(const std::string& path);
  void start_from(const std::string& preset, const std::string& place);
  void choose_rule(const std::string& name, const std::string& place);

  // A name without its group means each that has it, but for the groups of transfers. Returns those.
  Names set(const std::string& name, const std::string& value, const std::string& place);

  // Makes the request's changes, and checks the whole.
  AnalogSettings finish(const AnalogRequest& request);

 private:
  void refuse_idle_settings() const;
  void warn_of_idle_changes(bool only_reads) const;
  void refuse_conflicts() const;
  UsageError conflict(const std::string& first, const std::string& second) const;

  AnalogSettings settings_;
  const std::vector<Setting> table_;
  std::map<std::string, std::string> place_of_;
};

}  // namespace weft
