// Takes apart one row of a text vector file.
#include "formats/text_row.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"

namespace weft {
namespace {

constexpr size_t npos = std::string_view::npos;

std::string_view without_last_spaces(std::string_view text) {
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string_view without_first_spaces(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  return text;
}

std::string_view first_field(std::string_view text) { return text.substr(0, text.find(' ')); }

// Removes the last field from the text, but not the space before it. The first field is never removed.
std::optional<std::string_view> take_last_field(std::string_view& text) {
  const std::string_view rest = without_last_spaces(text);
  const size_t space = rest.rfind(' ');
  if (space == npos) return std::nullopt;
  text = rest.substr(0, space + 1);
  return rest.substr(space + 1);
}

bool is_number(std::string_view field) {
  if (field.starts_with('+')) field.remove_prefix(1);
  double value = 0;
  return !field.empty() && std::from_chars(field.begin(), field.end(), value).ptr == field.end();
}

std::optional<float> parse_value(std::string_view field) {
  if (const std::optional<float> value = parse_number<float>(field)) return value;
  const std::optional<long double> wide = parse_number<long double>(field);
  if (wide && std::abs(*wide) < 1) return static_cast<float>(*wide);  // too small for a float: it is zero
  return std::nullopt;
}

// Nearly every row has a key without spaces and plain numbers. This reads those in one pass.
std::optional<std::string_view> parse_plain_row(std::string_view line, std::span<float> values) {
  const std::string_view key = first_field(line);
  const char *at = line.data() + key.size(), *const end = line.data() + line.size();
  for (float& value : values) {
    if (at == end || *at != ' ') return std::nullopt;
    const auto [stop, problem] = std::from_chars(at + 1, end, value);
    if (problem != std::errc() || !std::isfinite(value)) return std::nullopt;
    at = stop;
  }
  if (!without_first_spaces({at, end}).empty()) return std::nullopt;
  return key;
}

std::optional<std::string_view> parse_any_row(std::string_view line, std::span<float> values) {
  for (auto value = values.rbegin(); value != values.rend(); ++value) {
    const std::optional<float> parsed = parse_value(take_last_field(line).value_or(""));
    if (!parsed) return std::nullopt;
    *value = *parsed;
  }
  return without_outer_spaces(line);
}

}  // namespace

std::string_view without_outer_spaces(std::string_view key) {
  return without_first_spaces(without_last_spaces(key));
}

std::optional<std::string_view> parse_row(std::string_view line, std::span<float> values) {
  const std::optional<std::string_view> key = parse_plain_row(line, values);
  return key ? key : parse_any_row(line, values);
}

std::string row_problem(std::string_view line, Index size) {
  const std::string key = quote(first_field(without_first_spaces(line)));
  for (Index found = 0; found < size; ++found) {
    const std::optional<std::string_view> field = take_last_field(line);
    if (!field) {
      return fmt::format("{} has {} of {} values{}", key, found, size,
                         line.find('\t') == npos ? "" : ", as tabs do not separate them");
    }
    if (!parse_value(*field))
      return fmt::format("{} has the value {}, which is not a finite 32-bit number", key, quote(*field));
  }
  return "";
}

Index count_values(std::string_view line) {
  Index count = 0;
  for (line = without_first_spaces(line); is_number(take_last_field(line).value_or(""));) ++count;
  return count;
}

}  // namespace weft
