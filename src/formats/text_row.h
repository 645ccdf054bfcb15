// Takes apart one row of a text vector file: a key, then values. Only the ASCII space separates fields.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/types.h"

namespace weft {

// Other white space belongs to a key.
std::string_view without_outer_spaces(std::string_view key);

// Fills `values` from the last fields and returns all that stands before them, which may have spaces or be
// empty. Returns nothing if the line is no such row.
std::optional<std::string_view> parse_row(std::string_view line, std::span<float> values);

// A shorter line cannot be a row, so it needs no room for values.
constexpr bool is_long_enough(std::string_view line, Index size) { return std::ssize(line) >= 2 * size; }

// Why the line is not a row of `size` values, in words for a message. Empty if it is one.
std::string row_problem(std::string_view line, Index size);

// How many numbers end the line, leaving a field for the key. NaN and infinity count, to be refused later.
Index count_values(std::string_view line);

}  // namespace weft
