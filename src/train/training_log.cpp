// The training log.
#include "train/training_log.h"

#include <fstream>

#include "base/call_context.h"
#include "base/error.h"
#include "base/logging.h"
#include "base/strings.h"

namespace weft {
namespace {

// Losing the log must not lose the run.
template <class Action>
void write_or_warn(std::optional<OutputFile>& out, const Action& action) {
  try {
    const SigpipeBlocker shield;
    if (out) action();
  } catch (const Error& failure) {
    warn("{}; the run goes on without its log", failure.what());
    out.reset();
  }
}

bool is_entry_up_to(Index last_step, std::string_view line) {
  constexpr std::string_view label = R"("step": )";
  const size_t at = line.find(label);
  if (!line.starts_with(R"({"epoch")") || !line.ends_with('}') || at == std::string_view::npos) return false;
  line.remove_prefix(at + label.size());
  return parse_number<Index>(line.substr(0, line.find(','))).value_or(last_step + 1) <= last_step;
}

}  // namespace

TrainingLog::TrainingLog(const std::string& path) {
  check_output_name(path, ".jsonl .ndjson .json");
  if (!path.empty()) out_.emplace(path);
}

void TrainingLog::keep_old_entries(Index last_step) {
  if (!out_ || !out_->is_file()) return;
  std::ifstream old(out_->name());  // LineReader refuses a file that is being replaced
  for (std::string line; std::getline(old, line) && is_entry_up_to(last_step, line);)
    write_or_warn(out_, [&] { out_->print("{}\n", line); });
}

void TrainingLog::add(const LogEntry& entry) {
  std::string line =
      fmt::format(R"({{"epoch": {}, "step": {}, "seconds": {:.6f}, "rate": {:.6g}, "loss": {:.6f}, )"
                  R"("per_second": {:.1f})",
                  entry.epoch, entry.step, entry.seconds, entry.rate, entry.loss, entry.per_second);
  if (entry.valid_perplexity) line += fmt::format(R"(, "valid_perplexity": {:.4f})", *entry.valid_perplexity);
  if (entry.valid_bleu) line += fmt::format(R"(, "valid_bleu": {:.2f})", *entry.valid_bleu);
  line += "}\n";
  write_or_warn(out_, [&] {
    out_->write(line);
    out_->commit();
  });
  if (const CallContext* context = call_context()) context->report(CallContext::Report::log_entry, line);
}

void TrainingLog::close() {
  write_or_warn(out_, [&] { out_->commit(); });
}

}  // namespace weft
