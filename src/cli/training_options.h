// The options that every trainer of a network has.
#pragma once

#include "cli/command.h"
#include "text/classes.h"
#include "train/settings.h"

namespace weft {

// What `settings` holds are the defaults. `parts` are the names that --freeze takes.
void add_training_options(Command& command, TrainingSettings& settings, const Names& parts);

// --classes, --class-file and --class-layout.
void add_class_options(Command& command, ClassChoice& classes);

// Throws a UsageError for an option that the others leave without effect. Call it once the schedule is
// settled.
void refuse_idle_options(const Command& command, const TrainingSettings& settings);

}  // namespace weft
