// Sees a broken job to its end with one message.
#include "ranks/watch.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "base/company.h"
#include "base/error.h"
#include "base/interruption.h"
#include "base/messages.h"
#include "base/replacement.h"
#include "ranks/witness.h"

namespace weft {
namespace {

// The first letter of a notice. The last two are followed by an exit status of one digit, and the last by a
// message.
constexpr char asks = '?', answers = '!', must_end = 'E', has_failed = 'F';

constexpr std::chrono::milliseconds watch_interval(20);
constexpr double own_failure_seconds = 1;

// A second after its signal, or as soon as one more rank ends, mpirun kills all and stops passing on what
// they say. So the others outlast the first rank's report. Turns are counted rather than seconds, which would
// also pass while this process is stalled and cannot hear the answers.
constexpr int answer_turns = std::chrono::milliseconds(500) / watch_interval,
              outlasting_turns = 2 * answer_turns;

std::atomic<bool> is_told_to_end = false;

bool is_signalled() { return is_told_to_end || Interruption::is_pending(); }

template <class Step>
std::jthread repeat(Step step) {
  try {
    return std::jthread([step](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(watch_interval)) step();
    });
  } catch (const std::system_error&) {
    throw Error("cannot start a thread to watch the other ranks; raise ulimit -v or ulimit -u");
  }
}

void catch_signal(int number, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

int status_in(const Notice& notice) { return notice.text[1] - '0'; }

// The pause lets notices arrive before their sender is gone.
[[noreturn]] void exit_with_all(int status) {
  std::this_thread::sleep_for(5 * watch_interval);
  std::_Exit(status);
}

}  // namespace

std::string report_of_death(std::string_view who) {
  return fmt::format(
      "{} has died, which ends the job; run the command again, which goes on from any checkpoint that it has",
      who);
}

void take_sigusr1_as_sigterm() {
  catch_signal(SIGUSR1, [](int) { std::raise(SIGTERM); });
}

Watch::Watch(Link& link) : link_(link) {
  catch_signal(SIGTERM, [](int) { is_told_to_end = true; });
  for (int other = 1; link_.rank() == 0 && other < link_.count(); ++other) unheard_.insert(other);
  carrier_ = repeat([this] { carry_notices(); });
  follower_ = repeat([this] { follow_signal(); });
}

void Watch::stop() {
  carrier_ = {};
  follower_ = {};
  std::signal(SIGTERM, SIG_DFL);
}

void Watch::fail(std::string_view message, int status) {
  if (link_.rank() == 0) end_job(message, status);
  link_.post(0, fmt::format("{}{}{}", has_failed, status, message));
  std::this_thread::sleep_for(std::chrono::seconds(15));  // which ends only if the first rank hangs
  company.is_silent = false;
  end_job(fmt::format("rank {}: {}", link_.rank(), message), status);
}

void Watch::carry_notices() {
  while (const std::optional<Notice> notice = link_.take_notice()) take(*notice);
  // Most failures strike all ranks alike, and then the first has the same to say in a moment.
  if (failure_ && since_failure_->seconds() > own_failure_seconds)
    end_job(fmt::format("rank {}: {}", failure_->from, failure_->text.substr(2)), status_in(*failure_));
  if (is_signalled() && !std::exchange(has_called_roll_, true)) {
    for (const int other : unheard()) link_.post(other, {asks});
  }
}

void Watch::take(const Notice& notice) {
  const char kind = notice.text[0];
  if (kind == asks) link_.post(notice.from, {answers});
  if (kind == answers) {
    const std::lock_guard lock(roll_mutex_);
    unheard_.erase(notice.from);
  }
  if (kind == must_end) exit_with_all(status_in(notice));
  if (kind == has_failed && !failure_) {
    failure_ = notice;
    since_failure_ = Stopwatch();
  }
}

// A death may take other ranks with it, or make them hang. So of several that are silent, none is named.
void Watch::follow_signal() {
  if (!is_signalled()) return;
  const std::set<int> silent = unheard();
  if (silent.empty()) dismiss_witness();
  if (turns_since_signal_++ < (link_.rank() == 0 ? answer_turns : outlasting_turns)) return;
  if (!silent.empty())
    speak(report_of_death(silent.size() == 1 ? fmt::format("rank {}", *silent.begin()) : "a rank"));
  if (!is_told_to_end) return;  // an Interruption has the signal
  remove_unfinished_files();
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
}

std::set<int> Watch::unheard() {
  const std::lock_guard lock(roll_mutex_);
  return unheard_;
}

void Watch::speak(std::string_view message) {
  std::call_once(speech_, [&] {
    dismiss_witness();
    say(message);
    company.is_silent = true;
  });
}

// Not by MPI_Abort, after which Open MPI 4 buries the message under errors of its own.
void Watch::end_job(std::string_view message, int status) {
  speak(message);
  remove_unfinished_files();
  for (int other = 0; other < link_.count(); ++other) {
    if (other != link_.rank()) link_.post(other, fmt::format("{}{}", must_end, status));
  }
  exit_with_all(status);
}

}  // namespace weft
