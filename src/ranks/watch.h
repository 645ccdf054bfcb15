// A thread in each rank that sees a broken job to its end with one message, whatever the main thread is
// doing: it may be waiting for a rank that will never answer.
//
// A rank that fails sends its message to the first, which prints only one and tells all to end. A rank that
// dies sends nothing, but the launcher then signals the rest. So on a signal the first rank calls the roll.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>

#include "base/stopwatch.h"
#include "ranks/link.h"

namespace weft {

// `who` is "a rank" or names one.
std::string report_of_death(std::string_view who);

// A launcher passes that signal on without killing the ranks a second later.
void take_sigusr1_as_sigterm();

class Watch {
 public:
  // Takes over SIGTERM, which still ends the process, but after the roll call.
  explicit Watch(Link& link);

  [[noreturn]] void fail(std::string_view message, int status);
  void stop();

 private:
  void look();
  void take(const Notice& notice);
  void follow_signal();
  void speak(std::string_view message);
  [[noreturn]] void end_job(std::string_view message, int status);

  Link& link_;
  std::once_flag speech_;
  std::atomic<bool> is_stopped_ = false;

  // The thread's own.
  std::optional<Notice> failure_;
  std::optional<Stopwatch> since_failure_, since_signal_;
  std::set<int> unheard_;
  std::thread thread_;
};

}  // namespace weft
