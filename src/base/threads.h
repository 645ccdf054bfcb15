// The one pool of threads, which owns the cores.
#pragma once

#include <algorithm>
#include <functional>

#include "base/types.h"

namespace weft {

// The default is the number of usable cores. Not to be called during a parallel_for.
void set_thread_count(int count);
int thread_count();

// Calls body(item, worker) for each item in [0, count), handing items out in order, and waits for all.
// No two calls under way share a worker, which is below thread_count(): it can index scratch space.
// The first exception stops the handing out and is thrown here. A nested call runs on its own thread.
void parallel_for(Index count, const std::function<void(Index item, int worker)>& body);

// The same for items that are too small to hand out singly: calls body(first, end, worker) for `grain` of
// them.
template <class Body>
void parallel_for_ranges(Index count, Index grain, const Body& body) {
  parallel_for(divide_up(count, grain), [&](Index range, int worker) {
    body(range * grain, std::min(count, (range + 1) * grain), worker);
  });
}

// Calls body(item), and hands out `grain` items at a time.
template <class Body>
void parallel_for_each(Index count, Index grain, const Body& body) {
  parallel_for_ranges(count, grain, [&](Index first, Index end, int) {
    for (Index item = first; item < end; ++item) body(item);
  });
}

}  // namespace weft
