// Options that several tools share.
#include "cli/options.h"

#include "base/threads.h"

namespace weft {

void add_threads_option(Command& command) {
  const auto set = [](const std::string& text) {
    constexpr int most = 4096;
    const int count = parse_number<int>(text).value_or(0);
    if (count < 1 || count > most) throw UsageError("expected a whole number from 1 to {}", most);
    set_thread_count(count);
  };
  command.custom_option("--threads", set, "CPU threads").value_name("N").default_text("all usable cores");
}

}  // namespace weft
