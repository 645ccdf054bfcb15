// Keeps messages off stderr, for code that runs inside another's program.
#pragma once

#include <string_view>

namespace weft {

using MessageListener = void (*)(std::string_view text);

// From now on each warning goes to the listener, on the thread that gave it, and there are no notes and no
// progress. Call it before any other thread can have something to say.
void divert_messages(MessageListener listener);

}  // namespace weft
