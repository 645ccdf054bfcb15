// Runs the real tools.
#include "support/shell.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

namespace weft {

namespace fs = std::filesystem;

RunOutcome run(const std::string& command) {
  const std::string tools = fs::read_symlink("/proc/self/exe").parent_path() / "bin";
  const std::string stem = fs::temp_directory_path() / fmt::format("weft-test-{}", getpid());
  write_file(stem + ".sh", fmt::format("set -o pipefail; PATH='{}':$PATH\n{}\n", tools, command));
  const int status =
      std::system(fmt::format("timeout 300 bash '{0}.sh' </dev/null >'{0}.out' 2>'{0}.err'", stem).c_str());
  RunOutcome outcome{WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                     read_file(stem + ".out"), read_file(stem + ".err")};
  for (const char* ending : {".sh", ".out", ".err"}) fs::remove(stem + ending);
  return outcome;
}

std::string output_of(const std::string& command) {
  const RunOutcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
  return outcome.out;
}

testing::AssertionResult fails_with(const std::string& command, int status, std::string_view words) {
  const RunOutcome outcome = run(command);
  std::vector<std::string> messages = split_lines(outcome.err);
  std::erase_if(messages, [](const std::string& line) { return line.find("/s, ") != std::string::npos; });
  if (outcome.status == status && messages.size() == 1 && messages[0].find(words) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << command << "\nended with status " << outcome.status << " and said:\n"
                                     << outcome.err;
}

}  // namespace weft
