// Upper-cases UTF-8 by Unicode's rules, whatever the user's locale.
#pragma once

#include <string>
#include <string_view>

namespace weft {

// One character becomes one, except that ß becomes SS. Bytes that are not UTF-8 stay as they are.
std::string upper_case(std::string_view text);

}  // namespace weft
