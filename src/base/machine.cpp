// Reads the limits on cores and memory from the scheduler, rlimits and cgroups.
#include "base/machine.h"

#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <locale>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/strings.h"
#include "base/threads.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr Index no_limit = std::numeric_limits<Index>::max();

// The folders of this process's control groups and of their parents, whose limits all apply.
std::vector<fs::path> control_groups() {
  std::vector<fs::path> folders;
  std::ifstream list("/proc/self/cgroup");
  for (std::string id, controller, group;
       std::getline(list, id, ':') && std::getline(list, controller, ':') && std::getline(list, group);) {
    folders.push_back(fs::path("/sys/fs/cgroup") / controller);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

// A field of a small system file, or 0 if it is missing or not a number.
Index number_in(const fs::path& path, int field = 0) {
  std::ifstream file(path);
  std::string text;
  for (int i = 0; i <= field; ++i) file >> text;
  return parse_number<Index>(text).value_or(0);
}

void lower(Index& value, Index limit) {
  if (limit > 0) value = std::min(value, limit);
}

Index count_cores() {
  Index cores = sysconf(_SC_NPROCESSORS_ONLN);
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = std::max<Index>(1, cores / rank_context.ranks_on_cores);
  const auto apply_quota = [&](Index quota, Index period) {
    if (period > 0) lower(cores, divide_up(quota, period * rank_context.local_world_size));
  };
  for (const fs::path& group : control_groups()) {
    apply_quota(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
    apply_quota(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return cores;
}

Index limit_on(decltype(RLIMIT_AS) resource) {
  Index bytes = no_limit;
  if (rlimit limit{}; getrlimit(resource, &limit) == 0) lower(bytes, static_cast<Index>(limit.rlim_cur));
  return bytes;
}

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

int usable_cores() {
  static const int cores = static_cast<int>(count_cores());
  return cores;
}

Index usable_memory() {
  static const Index usable = [] {
    Index bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    for (const fs::path& group : control_groups()) {
      for (const char* file : {"memory.max", "memory.limit_in_bytes"}) lower(bytes, number_in(group / file));
    }
    return std::min({bytes / rank_context.local_world_size, limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)});
  }();
  return usable;
}

Index memory_left() {
  Index mapped = 0, resident = 0, data = 0, other = 0;
  std::ifstream pages("/proc/self/statm");
  pages.imbue(std::locale::classic());  // in French, a space would join two numbers
  pages >> mapped >> resident >> other >> other >> other >> data;
  const Index page = sysconf(_SC_PAGESIZE);
  return std::min({usable_memory() - resident * page, limit_on(RLIMIT_AS) - mapped * page,
                   limit_on(RLIMIT_DATA) - data * page});
}

void limit_malloc_arenas() {
  if (limit_on(RLIMIT_AS) != no_limit) mallopt(M_ARENA_MAX, 1);
}

// These are the highest thresholds that malloc would reach by itself.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

void require_memory(double bytes, std::string_view purpose, std::string_view hint) {
  const auto left = static_cast<double>(std::max<Index>(0, memory_left()));
  if (bytes > left) {
    throw OutOfMemory("not enough memory for {}: {} needed, {} left; {}", purpose, show_bytes(bytes),
                      show_bytes(left), hint);
  }
}

void advise_huge_pages(void* start, size_t bytes) {
  const size_t into_page = reinterpret_cast<std::uintptr_t>(start) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<char*>(start) - into_page, into_page + bytes, MADV_HUGEPAGE);
}

// Pruned word counts depend on the budget, so it must not depend on what happens to be free.
Index MemoryBudget::by_default() {
  constexpr Index bytes_per_worker = 20 << 20;
  static const Index code = size_of_code();
  const Index usable = usable_memory(), threads = thread_count();
  const Index overhead = code + (threads - 1) * size_of_stack() + threads * bytes_per_worker;
  return std::clamp((usable - overhead) / 3 * 2, usable / 8, usable / 2);
}

}  // namespace weft
