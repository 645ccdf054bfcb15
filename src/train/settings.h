// What a user can choose about the training of any network.
#pragma once

#include <cstdint>

#include "nn/optimizer.h"

namespace weft {

enum class Schedule { linear, step, plateau, recover, inverse };
inline Names names_of(Schedule) { return {"linear", "step", "plateau", "recover", "inverse"}; }

struct TrainingSettings {
  Index batch = 1;
  int epochs = 1;
  Index max_steps = 0;  // 0 for no limit
  int checks = 1;       // in an epoch
  int patience = 10;    // checks in a row without a new best; 0 for no limit

  double rate = 0;
  Schedule schedule = Schedule::linear;
  double hold = 0;     // linear: the share of the epochs at the full rate
  double decay = 0.5;  // step, plateau, recover: what each cut multiplies the rate by
  int decay_from = 6;  // step: the first epoch that is cut
  OptimizerSettings optimizer;

  double dropout = 0;
  double init_range = 0;  // 0 for each matrix's usual range
  std::uint64_t seed = 1;

  // The weights that a run ends with do not depend on these.
  double checkpoint_minutes = 30;
  bool restart = false;
};

// Adds the others to a model's options, under the names of their options.
void describe(const TrainingSettings& settings, Metadata& options);

}  // namespace weft
