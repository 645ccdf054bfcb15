// What the two syntaxes share, word2vec's syntax, and configuration files.
#include "cli/command_line.h"

#include <algorithm>
#include <set>

#include "base/line_reader.h"
#include "text/tokens.h"

namespace weft {
namespace {

// What follows the '=' of a line, without its quotes and without a comment, which begins with " #".
std::string_view value_in(std::string_view text) {
  const std::string_view value = trim(text);
  if (value.starts_with('"') || value.starts_with('\'')) {
    if (const size_t close = value.find(value[0], 1); close != std::string_view::npos) {
      const std::string_view rest = trim(value.substr(close + 1));
      if (rest.empty() || rest.starts_with('#')) return value.substr(1, close - 1);
    }
  }
  return trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

}  // namespace

CommandLine::Request CommandLine::parse(Command& tool, const std::vector<std::string>& words,
                                        const std::string& version) {
  Request request = tool.syntax_ == Command::Syntax::weft ? parse_weft(tool, words, version)
                                                          : parse_word2vec(tool, words, version);
  if (request.command == nullptr) return request;
  if (!request.command->config_.empty()) read_config(*request.command);
  for (const Option& option : request.command->options_) {
    if (option.is_required_ && !option.given_)
      throw UsageError("{} is missing; for example: {}", option.name(), request.command->example_);
    if (option.opposite_ != nullptr) request.command->refuse_both(option.name(), option.opposite_->name());
  }
  return request;
}

Option* CommandLine::find(Command& command, std::string_view name) {
  for (Option& option : command.options_) {
    if (option.name() == name) return &option;
  }
  return nullptr;
}

CommandLine::Request CommandLine::parse_word2vec(Command& tool, const std::vector<std::string>& words,
                                                 const std::string& version) {
  if (words.empty()) return {.answer = word2vec_help(tool)};
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string& name = words[i];
    if (name == "--help" || name == "-help" || name == "-h") return {.answer = word2vec_help(tool)};
    if (name == "--version") return {.answer = version + "\n"};
    Option* const option = find(tool, name);
    if (option == nullptr) throw UsageError("unknown flag {}; see {} --help", quote(name), tool.name_);
    if (i + 1 == words.size() || find(tool, words[i + 1]) != nullptr)
      throw UsageError("{} needs a value; see {} --help", name, tool.name_);
    if (!option->given_) option->set(words[i + 1]);  // as in word2vec, the first of a repeated flag wins
  }
  return {.command = &tool, .answer = {}};
}

std::string CommandLine::word2vec_help(const Command& tool) {
  std::string text = fmt::format("{}\nUsage: {} -FLAG VALUE ...\n\nFlags:\n", tool.summary_, tool.name_);
  const auto add_line = [&](const std::string& names, const std::string& help) {
    text += fmt::format("  {:<22}{}\n", names, help);
  };
  for (const Option& option : tool.options_)
    add_line(option.name() + " " + option.value_name_, option.help());
  add_line("-h,--help", "Print this help");
  add_line("--version", "Print the version and the back end");
  return text + fmt::format("\nExample:\n  {}\n", tool.example_);
}

// The command line wins over the file.
void CommandLine::read_config(Command& command) {
  std::set<const Option*> set_here;
  const auto is_on_command_line = [&](const Option* option) {
    return option != nullptr && option->given_ && !set_here.contains(option);
  };
  LineReader in(command.config_);
  for (std::string_view line; in.next(line);) {
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    const std::string place = fmt::format("{}:{}: ", in.name(), in.line_number());
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos)
      throw UsageError("{}{} has no '='; write 'name = value'", place, quote(line));

    const std::string name(trim(line.substr(0, equals)));
    Option* const option = name == "config" ? nullptr : find(command, "--" + name);
    if (option == nullptr)
      throw UsageError("{}unknown option {}; use a long name from --help, without dashes", place,
                       quote(name));
    if (set_here.contains(option) && !option->is_repeatable_)
      throw UsageError("{}{} is set twice; delete one", place, quote(name));
    if (is_on_command_line(option) || is_on_command_line(option->opposite_)) continue;
    set_here.insert(option);
    option->set(std::string(value_in(line.substr(equals + 1))), place);
  }
}

}  // namespace weft
