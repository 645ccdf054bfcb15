// Sends a signal to a real tool at a chosen moment: after so long, or at one system call of its writing.
#pragma once

#include <sys/resource.h>

#include <string>
#include <vector>

namespace weft {

// The steps by which an output file comes to be. Writes count only while the file has no name.
enum class FileCall { write, sync, link, rename };

struct SignalledRun {
  int status;  // as the shell reports it
  double seconds;
  std::vector<FileCall> calls;  // empty unless it was traced
};

// A command is a tool and its arguments with single spaces between them. Its stderr is the file "said".
SignalledRun signal_after(const std::string& command, double seconds, int signal);

// Traces the tool, and sends the signal as it begins that call, counted from 0. The signal 0 does nothing.
SignalledRun signal_at_call(const std::string& command, size_t call, int signal,
                            rlim_t largest_file = RLIM_INFINITY);

// Some sandboxes forbid it.
bool can_trace();

}  // namespace weft
