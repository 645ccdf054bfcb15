// A small child of the first rank that has last words for it.
#include "ranks/witness.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "base/messages.h"

namespace weft {
namespace {

std::atomic<int> line_to_witness = -1;

// A launcher signals the whole process group of a rank, and under Slurm all that the rank has started.
[[noreturn]] void bear_witness(int line, std::string_view message) {
  setsid();
  for (const int number : {SIGHUP, SIGINT, SIGTERM, SIGUSR1}) std::signal(number, SIG_IGN);
  if (char byte = 0; read(line, &byte, 1) == 0) say(message);
  _exit(0);
}

}  // namespace

// A job can do without a witness, so failure is ignored. The reading end stays open here too, so that writing
// cannot raise SIGPIPE.
void start_witness(std::string_view message) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  if (fork() == 0) {
    close(ends[1]);
    bear_witness(ends[0], message);
  }
  line_to_witness = ends[1];
}

void dismiss_witness() {
  if (const int line = line_to_witness.exchange(-1); line >= 0 && write(line, "", 1) == 1) close(line);
}

}  // namespace weft
