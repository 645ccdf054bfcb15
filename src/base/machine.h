// The cores and memory that this process may use, given its affinity, rlimits and cgroups; malloc tuning.
#pragma once

#include <atomic>
#include <string_view>

#include "base/error.h"
#include "base/types.h"

namespace weft {

// What changes for a process that is one of several ranks. src/dist sets it, before any work.
struct RankContext {
  std::atomic<bool> is_silent = false;  // only rank 0 prints
  bool refuses_pipes = false;           // what one rank reads from a pipe, the others would miss
  int local_world_size = 1;             // the ranks that share this machine's memory and CPU quota
  int ranks_on_cores = 1;               // those whose CPU affinity overlaps this one's
};
inline RankContext rank_context;

int usable_cores();
Index usable_memory();

// What the process does not hold yet. The limits of ulimit count all that is mapped, touched or not.
Index memory_left();

// Under `ulimit -v`, keeps malloc from reserving a 64 MB arena per thread. Call it before any thread starts.
void limit_malloc_arenas();

// Keeps malloc from returning to the system the buffers that each batch frees, which would fault in again.
void keep_freed_memory();

// From require_memory and device_allocate. A caller that can do with less may catch it.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// Throws unless `bytes` more fit beside what the process holds. Linux grants most requests and kills the
// process later, so large tables ask here first. The size is a double because it may be absurd.
void require_memory(double bytes, std::string_view purpose, std::string_view hint);

// Transparent huge pages save a large table most of its page faults and TLB misses. Call it before the
// memory is first touched.
void advise_huge_pages(void* start, size_t bytes);

// A limit in bytes. 0 selects the default, which depends on the thread count and so is computed on use.
class MemoryBudget {
 public:
  MemoryBudget(Index bytes = 0) : given_(bytes) {}
  operator Index() const { return given_ > 0 ? given_ : by_default(); }

 private:
  static Index by_default();

  Index given_;
};

}  // namespace weft
