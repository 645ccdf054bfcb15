// Options that several tools share, so that one idea has one name and one meaning everywhere.
#pragma once

#include "cli/command.h"

namespace weft {

// --threads, which sizes the pool.
void add_threads_option(Command& command);

}  // namespace weft
