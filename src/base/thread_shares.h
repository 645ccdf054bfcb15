// The pool of threads, for the short loops that every step of a network repeats.
#pragma once

#include "base/threads.h"

namespace weft {

// How many threads a parallel_for would get now: only one inside another.
int free_threads();

// As parallel_for, but in no set order: each worker begins with its own stretch of the items. A loop that
// comes again then finds its data in the caches of the same cores.
void parallel_for_shares(Index count, const std::function<void(Index item, int worker)>& body);

}  // namespace weft
