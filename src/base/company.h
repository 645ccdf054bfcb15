// What changes for a process that is one of several in a job. src/ranks sets it, before any work.
#pragma once

#include <atomic>

namespace weft {

struct Company {
  std::atomic<bool> is_silent = false;  // another process speaks for the job
  bool refuses_pipes = false;           // what one process takes from a pipe, the others would lack
  int on_machine = 1;  // the processes that share this one's memory and its quota of CPU time
  int on_cores = 1;    // those that may run on its cores
};

inline Company company;

}  // namespace weft
