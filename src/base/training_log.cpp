// The file of --log.
#include "base/training_log.h"

#include "base/error.h"
#include "base/messages.h"

namespace weft {
namespace {

// Losing the log must not lose the run.
template <class Action>
void write_or_give_up(std::optional<OutputFile>& out, const Action& action) {
  try {
    if (out) action();
  } catch (const Error& failure) {
    warn("{}; the run goes on without its log", failure.what());
    out.reset();
  }
}

}  // namespace

TrainingLog::TrainingLog(const std::string& path) {
  if (!path.empty()) out_.emplace(path);
}

void TrainingLog::add(const LogEntry& entry) {
  write_or_give_up(out_, [&] {
    out_->print(R"({{"epoch": {}, "step": {}, "seconds": {:.6f}, "rate": {:.6g}, "loss": {:.6f}, )"
                R"("per_second": {:.1f}}})"
                "\n",
                entry.epoch, entry.step, entry.seconds, entry.rate, entry.loss, entry.per_second);
    out_->publish();
  });
}

void TrainingLog::close() {
  write_or_give_up(out_, [&] { out_->commit(); });
}

}  // namespace weft
