// One option of a tool.
#include "cli/option.h"

#include <fmt/format.h>

#include <algorithm>

namespace weft {

Option& Option::required() {
  is_required_ = true;
  return *this;
}

Option& Option::at_least(double least) {
  least_ = least;
  return *this;
}

Option& Option::above(double bound) {
  above_ = bound;
  return *this;
}

Option& Option::at_most(double most) {
  most_ = most;
  return *this;
}

Option& Option::one_of(std::vector<std::string> choices) {
  choices_ = std::move(choices);
  return value_name(fmt::format("{}", fmt::join(choices_, "|")));
}

Option& Option::value_name(std::string name) {
  value_name_ = std::move(name);
  return *this;
}

Option& Option::default_text(std::string text) {
  default_text_ = std::move(text);
  return *this;
}

void Option::check_number(const std::string& text, bool whole, double lowest, double highest) const {
  const std::optional<double> value = parse_number<double>(text);
  if (!value) throw UsageError("expected {}", whole ? "a whole number" : "a number, such as 0.5 or 1e-4");
  if (above_ && *value <= *above_) throw UsageError("expected more than {}", *above_);
  if (*value < least_.value_or(lowest)) throw UsageError("expected {} or more", least_.value_or(lowest));
  if (*value > most_.value_or(highest)) throw UsageError("expected {} or less", most_.value_or(highest));
}

void Option::set(const std::string& text, std::string_view place) {
  try {
    if (!choices_.empty() && std::find(choices_.begin(), choices_.end(), text) == choices_.end())
      throw UsageError("expected one of {}", fmt::join(choices_, ", "));
    // A script's unset variable must not pass for an option that was left out.
    if (text.empty() && !is_positional() && value_name_ == "FILE") throw UsageError("expected a file name");
    parser_(text);
  } catch (const UsageError& wrong) {
    throw UsageError("{}{} cannot be {}; {}", place, name(), quote(text), wrong.what());
  }
  given_ = true;
}

std::string Option::help() const {
  return default_text_.empty() ? help_ : fmt::format("{} [{}]", help_, default_text_);
}

}  // namespace weft
