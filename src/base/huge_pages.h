// Asks for huge pages, which spare a large table most of its page faults and misses of the TLB.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace weft {

// Before the memory is first touched. It is only advice, so it cannot fail.
inline void ask_for_huge_pages(void* start, size_t bytes) {
  const size_t into_page = reinterpret_cast<std::uintptr_t>(start) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(start) - into_page, into_page + bytes, MADV_HUGEPAGE);
}

}  // namespace weft
