// Sets a command's options from the words of the command line and from a configuration file.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace weft {

class CommandLine {
 public:
  struct Request {
    Command* command = nullptr;  // the tool or subcommand to run, or
    std::string answer;          // the help or version to print instead
  };

  // Throws a UsageError if the words are wrong.
  static Request parse(Command& tool, const std::vector<std::string>& words, const std::string& version);

 private:
  class Cli11;

  static Request parse_weft(Command& tool, const std::vector<std::string>& words, const std::string& version);
  static Request parse_word2vec(Command& tool, const std::vector<std::string>& words,
                                const std::string& version);
  static std::string word2vec_help(const Command& tool);
  static void read_config(Command& command);
  static Option* find(Command& command, std::string_view name);
};

}  // namespace weft
