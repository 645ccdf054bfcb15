// Work that goes on beside the pool of threads, such as reading ahead.
#pragma once

#include <future>
#include <system_error>

namespace weft {

// Starts the work on a thread of its own. Under a limit on memory there may be no room for one, and then the
// work is done before this returns. Either way the future holds its result or its exception.
template <class Work>
auto run_aside(const Work& work) {
  try {
    return std::async(std::launch::async, work);
  } catch (const std::system_error&) {
    auto done = std::async(std::launch::deferred, work);
    done.wait();
    return done;
  }
}

}  // namespace weft
