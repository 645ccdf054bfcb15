// The integer type of every size, count and offset, and two helpers for it.
#pragma once

#include <cstdint>

namespace weft {

using Index = std::int64_t;

constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace weft
