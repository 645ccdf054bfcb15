// Joining a job and leaving it, well or badly. TrainerTool does this for the tools.
#pragma once

#include <string_view>

#include "ranks/link.h"

namespace weft {

// Calls `open` only if a launcher started several ranks, and throws if they cannot be joined. From then on
// usable_cores() and usable_memory() are this rank's share of its machine, and a pipe is no input.
void join_ranks(std::unique_ptr<Link> (*open)());

// Together, after success.
void leave_ranks();

// Ends all the ranks of a job of several with this status. However many call it, one message appears.
[[noreturn]] void fail_ranks(std::string_view message, int status);

// For src/ranks itself.
Link& link_to_ranks();
int rank_on_machine();

}  // namespace weft
