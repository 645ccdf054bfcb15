// What weft-classify's commands share with its trainer.
#pragma once

#include "common/command.h"

namespace weft {

void add_label_field_option(Command& command, std::string& field);
void add_skip_broken_option(Command& command, bool& skips_broken);

}  // namespace weft
