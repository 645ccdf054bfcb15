// The options that every trainer of a network has.
#pragma once

#include "cli/command.h"
#include "train/settings.h"

namespace weft {

// What `settings` holds are the defaults. `parts` are the names that --freeze takes.
void add_training_options(Command& command, TrainingSettings& settings, const Names& parts);

}  // namespace weft
