// The default of --memory.
#include "text/memory_allowance.h"

#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <span>

#include "base/machine.h"
#include "base/threads.h"

namespace weft {
namespace {

// Of the program and its libraries.
Index size_of_code() {
  const auto add = [](dl_phdr_info* object, size_t, void* sum) {
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD) *static_cast<Index*>(sum) += static_cast<Index>(segment.p_memsz);
    }
    return 0;
  };
  Index bytes = 0;
  dl_iterate_phdr(add, &bytes);
  return bytes;
}

Index size_of_stack() {
  pthread_attr_t defaults;
  size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return static_cast<Index>(bytes);
}

}  // namespace

// Counts that outgrow their memory depend on it, so this must not look at what happens to be free.
Index MemoryAllowance::by_default() {
  constexpr Index block_in_hand = 20 << 20;
  static const Index code = size_of_code();
  const Index usable = usable_memory(), threads = thread_count();
  const Index needed_anyway = code + (threads - 1) * size_of_stack() + threads * block_in_hand;
  return std::clamp((usable - needed_anyway) / 3 * 2, usable / 8, usable / 2);
}

}  // namespace weft
