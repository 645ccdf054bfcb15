// The training log: one JSON object a line, which can be followed while the run lasts.
#pragma once

#include <optional>
#include <string>

#include "io/output_file.h"

namespace weft {

struct LogEntry {
  int epoch;
  Index step;
  double seconds;  // since training began
  double rate;     // the learning rate
  double loss;
  double per_second;  // examples since the last entry, without the time of validation
  std::optional<double> valid_perplexity{}, valid_bleu{};
};

class TrainingLog {
 public:
  // An empty path means no log. An old file of that name lasts until the first entry.
  explicit TrainingLog(const std::string& path = "");

  // For a run that resumes at this step: drops the later entries, whose steps it will repeat.
  // Call it before the first entry.
  void keep_old_entries(Index last_step);

  void add(const LogEntry& entry);
  void close();

 private:
  std::optional<OutputFile> out_;
};

}  // namespace weft
