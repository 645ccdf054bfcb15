// Shares the work of an operation out among the threads.
#pragma once

#include <algorithm>

#include "base/thread_shares.h"
#include "cpu/denormals.h"

namespace weft {

// Calls body(first, end) for ranges of `grain` items. Every thread flushes denormals, so that a result does
// not depend on which thread took which range.
template <class Body>
void for_each_range(Index count, Index grain, const Body& body) {
  parallel_for_shares(divide_up(count, grain), [&](Index range, int) {
    const FlushDenormals flush;
    body(range * grain, std::min(count, (range + 1) * grain));
  });
}

// So many rows are enough to be worth handing out.
inline Index rows_per_range(Index columns) {
  constexpr Index values = 1 << 13;
  return divide_up(values, std::max<Index>(columns, 1));
}

// Calls body(row) for each row.
template <class Body>
void for_each_row(Index rows, Index columns, const Body& body) {
  for_each_range(rows, rows_per_range(columns), [&](Index first, Index end) {
    for (Index row = first; row < end; ++row) body(row);
  });
}

}  // namespace weft
