// Bash completion, which reads the tools' own help.
#include <fmt/core.h>

#include "support/shell.h"

namespace weft {
namespace {

// What is offered for the last of these words, which are split as bash would split them.
std::vector<std::string> completions_of(const std::string& words) {
  return split_lines(output_of(fmt::format(R"(
      . packaging/completion.bash; COMP_WORDS=({}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
      _weft "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
      for word in "${{COMPREPLY[@]}}"; do echo "$word"; done)",
                                           words)));
}

TEST(Completion, OffersTheOptionsOfEveryTool) {
  const std::string registered = output_of(". packaging/completion.bash; complete -p");
  for (const std::string& tool : split_lines(output_of("basename -s .cpp tools/*.cpp"))) {
    EXPECT_THAT(registered, HasSubstr("-F _weft " + tool + "\n"));
    EXPECT_THAT(completions_of(tool + " -"),
                testing::Contains(tool == "weft-word2vec" ? "-train" : "--help"));
  }
  EXPECT_THAT(completions_of("weft-score --mo"), ElementsAre("--model"));
  EXPECT_THAT(completions_of("weft-score --quiet --no-"), ElementsAre("--no-bos", "--no-eos"));
}

TEST(Completion, OffersSubcommandsAndThenTheirOwnOptions) {
  EXPECT_THAT(completions_of("weft-vectors c"), ElementsAre("convert", "cluster"));
  EXPECT_THAT(completions_of("weft-vectors nearest v.bin --pl"), ElementsAre("--plus"));
  EXPECT_THAT(completions_of("weft-vectors convert v.bin --pl"), IsEmpty());
  EXPECT_THAT(completions_of("weft-vectors wrong --"), Not(testing::Contains("--plus")));
}

// Where nothing is offered, bash goes on to file names.
TEST(Completion, OffersTheChoicesOfAnOptionAndLeavesFilesToBash) {
  EXPECT_THAT(completions_of("weft-score --unk ''"), ElementsAre("shared", "plain"));
  EXPECT_THAT(completions_of("weft-score --unk ="), ElementsAre("shared", "plain"));
  EXPECT_THAT(completions_of("weft-score --unk = p"), ElementsAre("plain"));
  EXPECT_THAT(completions_of("weft-score --device ''"), ElementsAre("auto", "cpu"));
  EXPECT_THAT(completions_of("weft-nmt --attention l"), ElementsAre("local"));
  EXPECT_THAT(completions_of("weft-score -m ''"), IsEmpty());
  EXPECT_THAT(completions_of("weft-score --quiet ''"), IsEmpty());
}

}  // namespace
}  // namespace weft
