// One option of a tool: its names, its help, and how its text becomes a checked value.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"

namespace weft {

class Option {
 public:
  // Stores one value, or throws a UsageError that says what it should have been.
  using Parser = std::function<void(const std::string& text)>;

  // `names` is like "-o,--output". A name without a dash is a positional argument.
  Option(std::string names, std::string help) : names_(std::move(names)), help_(std::move(help)) {}

  Option& required();
  Option& at_least(double least);
  Option& above(double bound);
  Option& at_most(double most);
  Option& one_of(std::vector<std::string> choices);
  Option& value_name(std::string name);    // as in "--size N"
  Option& default_text(std::string text);  // for the help, where the variable's own value does not say it

  // Whether the command line or the configuration file had it, and did not just clear a flag.
  bool given() const { return given_ && (is_on_ == nullptr || *is_on_); }

  // The last of its names, such as "--output".
  std::string name() const { return names_.substr(names_.rfind(',') + 1); }

 private:
  friend class Command;
  friend class CommandLine;

  template <class T>
  void bind(T& variable) {
    parser_ = [this, &variable](const std::string& text) { variable = convert<T>(text); };
    value_name_ = name_of<T>();
    if (variable != T()) default_text_ = fmt::format("{}", variable);
  }

  template <class T>
  void bind(std::optional<T>& variable) {
    parser_ = [this, &variable](const std::string& text) { variable = convert<T>(text); };
    value_name_ = name_of<T>();
  }

  template <class T>
  void bind(std::vector<T>& variable) {
    parser_ = [this, &variable](const std::string& text) { variable.push_back(convert<T>(text)); };
    value_name_ = name_of<T>();
    is_repeatable_ = true;
  }

  template <class T>
  static const char* name_of() {
    return std::is_integral_v<T> ? "N" : std::is_floating_point_v<T> ? "X" : "FILE";
  }

  template <class T>
  T convert(const std::string& text) const {
    if constexpr (std::is_arithmetic_v<T>) {
      check_number(text, std::is_integral_v<T>, static_cast<double>(std::numeric_limits<T>::lowest()),
                   static_cast<double>(std::numeric_limits<T>::max()));
      if (const std::optional<T> value = parse_number<T>(text)) return *value;
      throw UsageError("expected {}", std::is_integral_v<T> ? "a whole number, in digits" : "a number");
    } else {
      return text;
    }
  }

  void check_number(const std::string& text, bool whole, double lowest, double highest) const;
  void set(const std::string& text, std::string_view place = "");
  bool is_positional() const { return !names_.starts_with('-'); }
  std::string help() const;

  std::string names_, help_, value_name_, default_text_;
  Parser parser_;
  std::vector<std::string> choices_;
  std::optional<double> least_, above_, most_;
  const bool* is_on_ = nullptr;       // of a plain flag
  const Option* opposite_ = nullptr;  // of --tie, --no-tie
  bool is_flag_ = false, is_repeatable_ = false, is_required_ = false, given_ = false;
};

}  // namespace weft
