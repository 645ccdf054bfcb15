// Changes the case of UTF-8 by Unicode's rules, whatever the user's locale. Other bytes stay as they are.
#pragma once

#include <string>
#include <string_view>

namespace weft {

char32_t to_lower(char32_t code);

// One character becomes one, except that ß becomes SS.
std::string upper_case(std::string_view text);

// One character becomes one, whatever its neighbours: İ becomes i, and Σ becomes σ at the end of a word too.
std::string lower_case(std::string_view text);

}  // namespace weft
