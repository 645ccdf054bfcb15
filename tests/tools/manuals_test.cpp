// The manual pages keep up with the tools.
#include <algorithm>

#include "support/shell.h"
#include "text/tokens.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// The options and subcommands of a help text are the first words of the lines that are indented by two.
std::vector<std::string> entries_under(const std::string& help, const std::vector<std::string>& headings) {
  std::vector<std::string> entries;
  bool is_wanted = false;
  for (const std::string& line : split_lines(help)) {
    if (!line.starts_with(' '))
      is_wanted = std::find(headings.begin(), headings.end(), line) != headings.end();
    if (is_wanted && line.find_first_not_of(' ') == 2) entries.emplace_back(split_tokens(line)[0]);
  }
  return entries;
}

void expect_options_in(const std::string& page, const std::string& command) {
  const std::string help = output_of(command + " --help");
  const std::vector<std::string> options = entries_under(help, {"Options:", "Flags:"});
  EXPECT_THAT(options, Not(IsEmpty())) << command;
  for (const std::string& names : options) {
    const std::string name = names.substr(names.rfind(',') + 1);
    EXPECT_TRUE(testing::Value(page, testing::ContainsRegex(name + "[^-a-z]"))) << command << " " << name;
  }
  for (const std::string& subcommand : entries_under(help, {"Subcommands:"}))
    expect_options_in(page, command + " " + subcommand);
}

TEST(Manuals, HaveEveryOptionOfTheirTools) {
  if (!fs::exists("man/weft.7")) GTEST_SKIP() << "run the tests from the top of the source tree";
  for (const fs::path& source : fs::directory_iterator("tools")) {
    if (source.extension() != ".cpp") continue;
    const std::string tool = source.stem(), path = "man/" + tool + ".1";
    EXPECT_TRUE(fs::exists(path)) << path;
    if (!fs::exists(path)) continue;
    std::string page = read_file(path);
    std::erase(page, '\\');  // roff writes a dash as \-
    expect_options_in(page, tool);
  }
}

}  // namespace
}  // namespace weft
