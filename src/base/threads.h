// The one pool of threads, which owns the cores.
#pragma once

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

}  // namespace weft
