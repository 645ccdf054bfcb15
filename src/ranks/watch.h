// Two threads in each rank that see a broken job to its end with one message, whatever the main thread is
// doing: it may be waiting for a rank that will never answer. One carries notices. The other follows signals,
// and never calls MPI, in which any call may hang once a connection has broken.
//
// A rank that fails sends its message to the first, which prints only one and tells all to end. A rank that
// dies sends nothing, but the launcher then signals the rest. So on a signal the first rank calls the roll.
#pragma once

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
  void carry_notices();
  void take(const Notice& notice);
  void follow_signal();
  std::set<int> unheard();
  void speak(std::string_view message);
  [[noreturn]] void end_job(std::string_view message, int status);

  Link& link_;
  std::once_flag speech_;
  std::mutex roll_mutex_;
  std::set<int> unheard_;

  // The carrier's own.
  std::optional<Notice> failure_;
  std::optional<Stopwatch> since_failure_;
  bool has_called_roll_ = false;

  // The follower's own.
  int turns_since_signal_ = 0;

  std::jthread carrier_, follower_;
};

}  // namespace weft
