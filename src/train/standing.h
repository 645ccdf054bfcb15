// Where a run stands: with the weights and moments, all that it needs to go on exactly.
#pragma once

#include "compute/step.h"
#include "formats/model_file.h"
#include "train/settings.h"

namespace weft {

struct Standing {
  explicit Standing(const TrainingSettings& settings);

  // Puts the schedule's rate into the state.
  void set_rate(const TrainingSettings& settings);

  // Takes in the perplexity of a check, and returns whether it is the best so far.
  bool take_check(const TrainingSettings& settings, double perplexity);

  bool has_best() const { return best_perplexity > 0; }

  // Exactly, as the progress of a checkpoint.
  void save(ModelFile& file) const;
  void load(const ModelFile& file);

  StepState state;
  int cuts = 0;  // of the rate, by checks that gained nothing
  int checks_without_gain = 0;
  double best_perplexity = 0, last_perplexity = 0;  // 0 before the first check
  double seconds = 0;
};

}  // namespace weft
