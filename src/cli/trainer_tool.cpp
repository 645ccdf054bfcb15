// The frame of a tool that can be launched as several ranks.
#include "cli/trainer_tool.h"

#include <cstdlib>

#include "base/messages.h"
#include "ranks/membership.h"
#include "ranks/ranks.h"
#include "ranks/witness.h"

namespace weft {

TrainerTool::TrainerTool(const std::string& name, std::string summary, std::string example, Syntax syntax)
    : Tool(name, std::move(summary), std::move(example), syntax) {
  prepare_process();
  try {
    join_ranks(open_link);
  } catch (const std::exception& failure) {
    dismiss_witness();
    say(failure.what());
    std::_Exit(dynamic_cast<const UsageError*>(&failure) != nullptr ? 2 : 1);
  }
}

int TrainerTool::finish(int status, std::string_view message) {
  if (rank_count() > 1 && !message.empty()) fail_ranks(message, status);
  leave_ranks();
  return Tool::finish(status, message);
}

}  // namespace weft
