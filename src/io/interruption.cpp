// Signal handlers that defer termination or remove unfinished files.
#include "io/interruption.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/call_context.h"

namespace weft {
namespace {

std::atomic<int> pending = 0;

// A second signal is deferred too: timeout and job schedulers send to the process and then to its group.
void remember(int number) { pending = number; }

std::array<std::atomic<const char*>, 16> remove_on_signal;

void swap_slot(const char* from, const char* to) {
  for (auto& slot : remove_on_signal) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

void remove_and_die(int number) {
  remove_unfinished_files();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

// A call with a context leaves the signals to its program, which asks it to stop.
Interruption::Interruption() {
  if (CallContext* const context = call_context()) {
    context->defers_stop = true;
    return;
  }
  pending = 0;
  struct sigaction action {};
  action.sa_handler = remember;
  action.sa_flags = SA_RESTART;
  for (size_t i = 0; i < signals.size(); ++i) {
    sigaction(signals[i], nullptr, &before_[i]);
    if (before_[i].sa_handler != SIG_IGN) sigaction(signals[i], &action, nullptr);
  }
}

Interruption::~Interruption() { restore(); }

bool Interruption::is_pending() {
  return call_context() != nullptr ? call_context()->must_stop.load() : pending != 0;
}

int Interruption::exit_status() { return 128 + pending; }

void Interruption::reraise() {
  if (call_context() != nullptr) throw Stopped();
  restore();
  remove_unfinished_files();
  std::raise(pending);
  std::_Exit(exit_status());
}

void Interruption::restore() {
  if (call_context() != nullptr) return;
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &before_[i], nullptr);
}

// A signal that is ignored or handled will not end the process, so it is left alone.
void register_unfinished_file(const char* path) {
  if (call_context() != nullptr) return;
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGPIPE}) {
    if (struct sigaction old{}; sigaction(number, nullptr, &old) == 0 && old.sa_handler == SIG_DFL)
      std::signal(number, remove_and_die);
  }
  swap_slot(nullptr, path);
}

void unregister_unfinished_file(const char* path) { swap_slot(path, nullptr); }

void remove_unfinished_files() {
  for (const auto& slot : remove_on_signal) {
    if (const char* path = slot.load()) unlink(path);
  }
}

}  // namespace weft
