// A small child of the first rank that has last words for it. A process that is killed says nothing, and nor
// does one that MPI ends on the spot because a connection broke.
#pragma once

#include <string_view>

namespace weft {

// Call it before MPI or any thread starts. The message appears if this process ends without dismissing it.
void start_witness(std::string_view message);

void dismiss_witness();

}  // namespace weft
