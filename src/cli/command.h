// A tool or one of its subcommands: what it is for, its options, and the options that all of them have.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "base/choices.h"
#include "cli/option.h"

namespace weft {

class Command {
 public:
  // A weft command has "--name value" options. Its word2vec twin has "-name value" flags and no others.
  enum class Syntax { weft, word2vec };

  Command(std::string name, std::string summary, std::string example, Syntax syntax = Syntax::weft);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  // The variable is a string or a number, or an optional or vector of them. What it holds is the default.
  // A vector makes the option repeatable, one value each time.
  template <class T>
  Option& option(std::string names, T& variable, std::string help) {
    Option& added = options_.emplace_back(std::move(names), std::move(help));
    added.bind(variable);
    return added;
  }

  Option& custom_option(std::string names, Option::Parser parser, std::string help);
  Option& flag(std::string names, bool& variable, std::string help);

  // --NAME, which is the default, and --no-NAME. They set one value, so only one of them may be given.
  void flag_pair(const std::string& name, const std::function<void(bool)>& set, std::string help_if_on,
                 std::string help_if_off);

  // The variable is an enumeration with names; see base/choices.h.
  template <class Choice>
  Option& choice(std::string names, Choice& variable, std::string help) {
    const Option::Parser set = [&variable](const std::string& text) {
      variable = choice_named<Choice>(text).value();
    };
    return custom_option(std::move(names), set, std::move(help))
        .one_of(names_of(variable))
        .default_text(name_of(variable));
  }

  // Whether the user gave the option of this long name, such as "--rate". A flag that was cleared, as by
  // "stream = false", counts as left out, unless it is one of a pair.
  bool given(std::string_view name) const;

  // Throws a UsageError if the user gave both.
  void refuse_both(std::string_view first, std::string_view second) const;

  // Throws a UsageError if the user gave the first and not the second.
  void refuse_without(std::string_view first, std::string_view second) const;

  // Adds a subcommand, whose action runs once its options are set.
  Command& command(std::string name, std::string summary, std::string example, std::function<void()> action);

  // The value of -o: "-" unless it was given.
  const std::string& output() const { return output_; }

 private:
  friend class CommandLine;
  friend class Tool;

  Option& custom_flag(std::string names, const std::function<void(bool)>& set, std::string help);

  std::string name_, summary_, example_;
  Syntax syntax_;
  std::function<void()> action_;
  std::list<Option> options_;
  std::list<Command> commands_;
  std::string output_ = "-", config_;
  bool quiet_ = false;
};

}  // namespace weft
