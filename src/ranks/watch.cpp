// Sees a broken job to its end with one message.
#include "ranks/watch.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "base/company.h"
#include "base/interruption.h"
#include "base/messages.h"
#include "base/replacement.h"

namespace weft {
namespace {

// The first letter of a notice. That of a failure is followed by a digit, the status, and by its message.
constexpr char asks = '?', answers = '!', has_said_it = '.', has_failed = 'F';

constexpr std::chrono::milliseconds watch_interval(20);
constexpr double answer_seconds = 0.5;  // mpirun kills a rank one second after it has signalled it
constexpr double own_failure_seconds = 1;

std::atomic<bool> is_told_to_end = false;

void catch_signal(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

}  // namespace

Watch::Watch(Link& link) : link_(link) {
  catch_signal(SIGTERM, [](int) { is_told_to_end = true; });
  catch_signal(SIGUSR1, [](int) { std::raise(SIGTERM); });
  thread_ = std::thread([this] {
    for (; !is_stopped_; std::this_thread::sleep_for(watch_interval)) look();
  });
}

void Watch::stop() {
  is_stopped_ = true;
  thread_.join();
  std::signal(SIGTERM, SIG_DFL);
}

void Watch::fail(std::string_view message, int status) {
  if (link_.rank() == 0) end_job(message, status);
  link_.post(0, fmt::format("{}{}{}", has_failed, status, message));
  std::this_thread::sleep_for(std::chrono::seconds(15));  // which ends only if the first rank hangs
  end_job(fmt::format("rank {}: {}", link_.rank(), message), status);
}

void Watch::look() {
  while (const std::optional<Notice> notice = link_.take_notice()) take(*notice);
  // Most failures strike all ranks alike, and then the first has the same to say in a moment.
  if (failure_ && since_failure_->seconds() > own_failure_seconds)
    end_job(fmt::format("rank {}: {}", failure_->from, failure_->text.substr(2)), failure_->text[1] - '0');

  if (!since_signal_ && (is_told_to_end || Interruption::is_pending())) call_roll();
  if (!since_signal_ || since_signal_->seconds() < answer_seconds) return;
  if (!unheard_.empty()) {
    speak(fmt::format(
        "rank {} has died, which ends the job; run the command again, which without --restart goes on from "
        "the last checkpoint",
        *unheard_.begin()));
  }
  if (!is_told_to_end || since_signal_->seconds() < 1.5 * answer_seconds) return;
  remove_unfinished_files();
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
}

void Watch::take(const Notice& notice) {
  const char kind = notice.text[0];
  if (kind == asks) link_.post(notice.from, {answers});
  if (kind == answers) unheard_.erase(notice.from);
  if (kind == has_said_it) has_spoken_ = true;
  if (kind == has_failed && !failure_) {
    failure_ = notice;
    since_failure_ = Stopwatch();
  }
}

void Watch::call_roll() {
  since_signal_ = Stopwatch();
  if (link_.rank() == 1) unheard_.insert(0);
  for (int other = 1; link_.rank() == 0 && other < link_.count(); ++other) unheard_.insert(other);
  for (const int other : unheard_) link_.post(other, {asks});
}

void Watch::speak(std::string_view message) {
  const std::lock_guard lock(speaking_);
  if (has_spoken_.exchange(true)) return;
  company.is_silent = false;
  say(message);
  company.is_silent = true;
}

// The second rank must not take the end of the first for a death.
void Watch::end_job(std::string_view message, int status) {
  speak(message);
  if (link_.rank() != 1) link_.post(1, {has_said_it});
  std::this_thread::sleep_for(5 * watch_interval);
  remove_unfinished_files();
  static std::mutex once;
  once.lock();
  link_.abort(status);
  std::_Exit(status);
}

}  // namespace weft
