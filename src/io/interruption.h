// What happens on SIGINT, SIGTERM and SIGHUP: a trainer saves first, and unfinished files are removed.
#pragma once

#include <array>
#include <csignal>

namespace weft {

// Defers those signals while it lives. One at a time. An ignored signal stays ignored.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool is_pending();
  static int exit_status();  // 128 + the pending signal

  // Ends the process as the pending signal would have.
  [[noreturn]] void reraise();

 private:
  static constexpr std::array<int, 3> signals = {SIGINT, SIGTERM, SIGHUP};

  void restore();

  std::array<struct sigaction, signals.size()> before_{};
};

// Registers a path to unlink if a signal ends the process. The string must live until it is unregistered.
void register_unfinished_file(const char* path);
void unregister_unfinished_file(const char* path);

// For a process that is about to end without its destructors. Safe in a signal handler.
void remove_unfinished_files();

}  // namespace weft
