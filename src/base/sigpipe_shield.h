// While it lives, a write of this thread to a closed pipe only fails, and does not end the process.
// It is for reports on the work: a run must outlive the `tee` that reads its messages or its log.
#pragma once

#include <csignal>
#include <ctime>

namespace weft {

class SigpipeShield {
 public:
  SigpipeShield() {
    sigemptyset(&sigpipe_);
    sigaddset(&sigpipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  SigpipeShield(const SigpipeShield&) = delete;
  SigpipeShield& operator=(const SigpipeShield&) = delete;

  ~SigpipeShield() {
    const timespec at_once{};
    sigtimedwait(&sigpipe_, nullptr, &at_once);  // discards one that was raised
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t sigpipe_{}, before_{};
};

}  // namespace weft
