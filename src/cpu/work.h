// Shares the work of an operation out among the threads.
#pragma once

#include <algorithm>

#include "base/threads.h"
#include "cpu/denormals.h"

namespace weft {

// Calls body(first, end) for ranges of `grain` items. Every thread flushes denormals, so that a result does
// not depend on which thread took which range.
template <class Body>
void for_each_range(Index count, Index grain, const Body& body) {
  parallel_for(divide_up(count, grain), [&](Index range, int) {
    const FlushDenormals flush;
    body(range * grain, std::min(count, (range + 1) * grain));
  });
}

// Calls body(row) for each row, in ranges that are long enough to be worth handing out.
template <class Body>
void for_each_row(Index rows, Index columns, const Body& body) {
  constexpr Index values_per_range = 1 << 15;
  for_each_range(rows, divide_up(values_per_range, std::max<Index>(columns, 1)), [&](Index first, Index end) {
    for (Index row = first; row < end; ++row) body(row);
  });
}

}  // namespace weft
