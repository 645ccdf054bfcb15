// weft's own syntax. CLI11 only sorts words to options and lays out the help: its conversions wrap -1 and
// read 010 as 8, so Option converts. It is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/command_line.h"

namespace weft {

// Mirrors a command, with its subcommands, in a CLI11 application.
class CommandLine::Cli11 {
 public:
  Cli11(Command& command, CLI::App& app, const std::string& version) : command_(command), app_(app) {
    app.footer("Example:\n  " + command.example_);
    app.get_formatter()->column_width(32);
    if (command.commands_.empty()) {
      for (Option& option : command.options_) add(option);
    }
    app.set_help_flag("-h,--help", "Print this help");
    app.set_version_flag("--version", version, "Print the version and the back end");
    app.require_subcommand(0, 1);
    for (Command& each : command.commands_)
      subcommands_.emplace_back(each, *app.add_subcommand(each.name_, each.summary_), version);
  }

  // After parsing: hands the words to the options of the command that was chosen.
  Command& set_options(const std::vector<std::string>& words) {
    for (Cli11& each : subcommands_) {
      if (each.app_.parsed()) return each.set_options(words);
    }
    if (!subcommands_.empty())
      throw UsageError("a subcommand is missing; see {} --help, or try: {}", command_.name_,
                       command_.example_);
    for (const auto& [option, parsed] : options_) {
      const std::vector<std::string>& values = parsed->results();
      if (!option->is_positional()) check_values(*option, values, words);
      // Of a repeated option the last wins, so that a script can add to a common list.
      const size_t first = option->is_repeatable_ || values.empty() ? 0 : values.size() - 1;
      for (size_t i = first; i < values.size(); ++i) option->set(values[i]);
    }
    return command_;
  }

 private:
  // CLI11 reads "-output" as "-o utput", and gives an option that lacks its value the next option instead.
  void check_values(const Option& option, const std::vector<std::string>& values,
                    const std::vector<std::string>& words) const {
    const auto is_word = [&](const std::string& text) {
      return std::find(words.begin(), words.end(), text) != words.end();
    };
    const std::string short_name = option.names_.substr(0, option.names_.find(','));
    for (const std::string& value : values) {
      if (const std::string joined = short_name + value; is_word(joined) && find(command_, "-" + joined))
        throw UsageError("{0} needs two dashes; write -{0}", joined);
      if (value.starts_with("--") && is_word(value) && find(command_, value))
        throw UsageError("{} needs a value before {}", option.name(), value);
    }
  }

  void add(Option& option) {
    const std::string help = option.help();
    CLI::Option* added = nullptr;
    if (option.is_flag_) {
      added = app_.add_flag(option.names_, help);
    } else if (option.is_positional()) {
      added = app_.add_option(option.names_, CLI::callback_t(), help);
      if (option.is_repeatable_) added->expected(1, -1)->allow_extra_args();
    } else {
      added = app_.add_option(option.names_, CLI::callback_t(), help)->type_name(option.value_name_);
    }
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    options_.emplace_back(&option, added);
  }

  Command& command_;
  CLI::App& app_;
  std::vector<std::pair<Option*, CLI::Option*>> options_;
  std::list<Cli11> subcommands_;
};

CommandLine::Request CommandLine::parse_weft(Command& tool, const std::vector<std::string>& words,
                                             const std::string& version) {
  CLI::App app(tool.summary_, tool.name_);
  Cli11 mirror(tool, app, version);
  // A subcommand's options are only in its own help.
  const auto help_command = [&] {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    return fmt::format("{}{} --help", tool.name_, chosen.empty() ? "" : " " + chosen[0]->get_name());
  };
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.answer = app.help()};
  } catch (const CLI::CallForVersion&) {
    return {.answer = version + "\n"};
  } catch (const CLI::ExtrasError&) {
    const std::vector<std::string> extra = app.remaining(true);
    const std::string first = extra.empty() ? "" : extra.front();
    throw UsageError("{} {}; see {}", first.starts_with('-') ? "unknown option" : "unexpected argument",
                     quote(first), help_command());
  } catch (const CLI::ParseError& wrong) {
    throw UsageError("{}; see {}", wrong.what(), help_command());
  }
  return {.command = &mirror.set_options(words), .answer = {}};
}

}  // namespace weft
