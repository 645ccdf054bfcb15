// Every command of the guides, the manual pages and the help is run: here, on the tiny files of
// tests/examples/stock.sh, or where tests/examples/elsewhere.txt says.
#include <fnmatch.h>

#include <algorithm>

#include "base/strings.h"
#include "support/backend.h"
#include "support/pages.h"
#include "support/ranks.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A row of elsewhere.txt.
struct Account {
  std::string pattern, file, words;

  bool covers(const std::string& command) const { return fnmatch(pattern.c_str(), command.c_str(), 0) == 0; }
};

std::vector<Account> read_accounts() {
  std::vector<Account> accounts;
  for (const std::string& line : split_lines(read_file("tests/examples/elsewhere.txt"))) {
    if (line.empty() || line.starts_with('#')) continue;
    const size_t first = line.find(" | "), second = line.find(" | ", first + 1);
    const auto field = [&](size_t from, size_t to) {
      return std::string(trim(line.substr(from, to - from)));
    };
    accounts.push_back({field(0, first), field(first + 3, second), field(second + 3, line.size())});
  }
  return accounts;
}

// "make deps test MPI=1" has the goals "make deps" and "make test", and the setting "MPI=".
struct MakeCommand {
  std::vector<std::string> goals, settings;

  explicit MakeCommand(const std::string& command) {
    const std::string arguments = command.substr(4, command.find('#') - 4);
    for (const std::string_view word : split_tokens(arguments)) {
      if (const size_t equals = word.find('='); equals != std::string::npos) {
        settings.emplace_back(word.substr(0, equals + 1));
      } else if (word != "\\") {
        goals.push_back(fmt::format("make {}", word));
      }
    }
    if (goals.empty()) goals = {"make all"};
  }
};

bool is_for_make(const std::string& command) { return command == "make" || command.starts_with("make "); }

// The pages are read from the top of the tree, so a test enters its folder only once it has them.
struct ExampleFolder : InFolder {
  void TestBody() override {}
};

class Examples : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_OUTSIDE_THE_SOURCE_TREE();
    accounts_ = read_accounts();
  }

  static std::vector<Page> all_pages() {
    std::vector<Page> pages = guides();
    for (const Page& page : manual_pages()) pages.push_back(page);
    return pages;
  }

  // Each page has a folder of its own, and each command finds the stock there, but for what the page has
  // replaced. Returns what the commands said on stderr.
  std::vector<std::string> run_pages(const std::vector<Page>& pages, const std::string& launcher = "") const {
    const std::string scripts = fs::absolute("tests/examples");
    const std::string start = fmt::format("launcher='{}'; . '{}/stand_ins.sh'\n", launcher, scripts);
    const ExampleFolder scratch;
    output_of(fmt::format("mkdir stock && cd stock && '{}/stock.sh'", scripts));
    std::vector<std::string> messages;
    for (const Page& page : pages) {
      for (const std::string& command : page.commands) {
        if (is_for_make(command) || is_accounted_for(command)) continue;
        fs::copy("stock", "page", fs::copy_options::recursive | fs::copy_options::skip_existing);
        const RunOutcome outcome = run(start + "cd page\n" + command);
        EXPECT_EQ(outcome.status, 0) << page.name << ": " << command << "\n" << outcome.err;
        messages.push_back(outcome.err);
      }
      fs::remove_all("page");
    }
    return messages;
  }

  bool is_accounted_for(const std::string& command) const {
    return std::any_of(accounts_.begin(), accounts_.end(),
                       [&](const Account& account) { return account.covers(command); });
  }

  std::vector<Account> accounts_;
};

// In parts that can run side by side, since each tool takes a second to start a GPU.
class ExamplesOfTheGuides : public Examples, public testing::WithParamInterface<size_t> {
 public:
  static constexpr size_t parts = 3;
};

// The least counts would show it if a change of markup hid the commands.
TEST_P(ExamplesOfTheGuides, Run) {
  SKIP_WITHOUT_DEVICE();
  const std::vector<Page> all = guides();
  std::vector<Page> own;
  for (size_t i = GetParam(); i < all.size(); i += parts) own.push_back(all[i]);
  EXPECT_GT(run_pages(own).size(), 20);
}

INSTANTIATE_TEST_SUITE_P(Examples, ExamplesOfTheGuides,
                         testing::Range<size_t>(0, ExamplesOfTheGuides::parts));

TEST_F(Examples, OfTheManualPagesRun) {
  SKIP_WITHOUT_DEVICE();
  EXPECT_GT(run_pages(manual_pages()).size(), 30);
}

TEST_F(Examples, OfTheHelpRun) {
  SKIP_WITHOUT_DEVICE();
  std::vector<Page> pages;
  for (const std::string& tool : tool_names()) pages.push_back(help_of(tool));
  EXPECT_GT(run_pages(pages).size(), pages.size());
}

TEST_F(Examples, ThatCannotRunHereAreRunElsewhere) {
  const std::string help = output_of("MAKEFLAGS= make help");
  std::vector<std::string> commands;
  for (const Page& page : all_pages()) {
    for (const std::string& command : page.commands) {
      commands.push_back(command);
      if (!is_for_make(command)) continue;
      const MakeCommand make(command);
      for (const std::string& setting : make.settings) EXPECT_THAT(help, HasSubstr(setting)) << page.name;
      for (const std::string& goal : make.goals) {
        EXPECT_TRUE(is_accounted_for(goal))
            << page.name << ": say in tests/examples/elsewhere.txt what runs " << goal;
        commands.push_back(goal);
      }
    }
  }
  for (const Account& account : accounts_) {
    EXPECT_NE(read_file(account.file).find(account.words), std::string::npos)
        << "tests/examples/elsewhere.txt: " << account.file << " does not have " << account.words;
    EXPECT_TRUE(std::any_of(commands.begin(), commands.end(),
                            [&](const std::string& command) { return account.covers(command); }))
        << "tests/examples/elsewhere.txt: no page has " << account.pattern;
  }
}

TEST_F(Examples, MayNotCallAProgramThatIsNotAccountedFor) {
  EXPECT_TRUE(fails_with(". \"$PWD/tests/examples/stand_ins.sh\"; date | cat", 127, "date cannot run here"));
}

using RanksExamples = Examples;

TEST_F(RanksExamples, RunOnTwoRanks) {
  SKIP_WITHOUT_MPI();
  SKIP_WITHOUT_DEVICE();
  std::vector<Page> pages = all_pages();
  for (Page& page : pages) {
    std::erase_if(page.commands, [](const std::string& command) {
      return !command.starts_with("mpirun ") && !command.starts_with("srun ");
    });
  }
  EXPECT_THAT(run_pages(pages, on_ranks(2)), AllOf(Not(IsEmpty()), testing::Each(HasSubstr("2 ranks"))));
}

}  // namespace
}  // namespace weft
