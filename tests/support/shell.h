// Runs the real tools, in pipelines, as a user would.
#pragma once

#include <string>
#include <string_view>

#include "support/files.h"

namespace weft {

struct RunOutcome {
  int status;
  std::string out, err;
};

// Runs a bash command with pipefail in the current folder. This build's tools are on its PATH.
RunOutcome run(const std::string& command);

// The stdout of a command that must succeed.
std::string output_of(const std::string& command);

// Whether the command ends with this status and, progress aside, one message that holds `words`.
testing::AssertionResult fails_with(const std::string& command, int status, std::string_view words);

}  // namespace weft
