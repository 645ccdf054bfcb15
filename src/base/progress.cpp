// Shows how work of over a second is going.
#include "base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/messages.h"
#include "base/numbers.h"

namespace weft {
namespace {

constexpr double first_report = 1, bar_interval = 0.2, longest_line_interval = 60;  // seconds
constexpr int bar_width = 16;

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string task, Index total, std::string unit)
    : task_(std::move(task)),
      unit_(std::move(unit)),
      total_(total),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      due_(first_report) {}

Progress::~Progress() { show_status(""); }

void Progress::update(Index done, std::optional<double> loss) {
  const double seconds = clock_.seconds();
  if (seconds < due_ || done <= 0 || is_quiet()) return;
  const std::string text = describe(done, seconds, loss);
  if (on_terminal_) {
    show_status(text.substr(0, terminal_width() - 1));  // a line that wraps could not be replaced
    due_ = seconds + bar_interval;
  } else {
    say(text);
    due_ = seconds + std::min(9 * seconds, longest_line_interval);
  }
}

std::string Progress::describe(Index done, double seconds, std::optional<double> loss) const {
  const auto amount = static_cast<double>(done);
  const double share = total_ > 0 ? std::min(1.0, amount / static_cast<double>(total_)) : 0;
  std::string text = task_;
  if (total_ > 0 && on_terminal_) {
    text += fmt::format(" [{:<{}}]", std::string(static_cast<size_t>(share * bar_width), '='), bar_width);
  }
  text +=
      total_ > 0 ? fmt::format(" {:.0f}%", 100 * share) : fmt::format(" {} {}", show_amount(amount), unit_);
  text += fmt::format(", {} {}/s", show_amount(amount / seconds), unit_);
  if (loss) text += fmt::format(", loss {:.4f}", *loss);
  if (total_ > 0) text += fmt::format(", {} left", show_duration(seconds / share - seconds));
  return text;
}

}  // namespace weft
