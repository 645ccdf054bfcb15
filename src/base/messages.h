// Everything that a tool says on stderr. Safe to call from any thread.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace weft {

void set_program_name(std::string name);

// Silences notes and progress. Warnings and errors still appear.
void set_quiet(bool quiet);
bool is_quiet();

// Prints "PROGRAM: text" as one line.
void say(std::string_view text);

// Shows a line on the terminal until the next message or status replaces it. Empty text removes it.
void show_status(std::string_view text);

template <class... Args>
void note(fmt::format_string<Args...> message, Args&&... args) {
  if (!is_quiet()) say(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  say("warning: " + fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace weft
