// weft-score and weft-translate with a Transformer from weft-nmt.
#include <algorithm>

#include "support/translation.h"

namespace weft {
namespace {

using testing::MatchesRegex;
using testing::SizeIs;

class ScoringTransformers : public InParallelFolder {
 protected:
  static void train(const std::string& texts) {
    output_of(
        "weft-nmt --architecture transformer --size 64 --hidden 32 --layers 2 --max-steps 12 --warmup 2 "
        "--batch-tokens 200 --valid-metric perplexity --threads 1 --log log -o transformer --valid-target "
        "test.en" +
        texts);
  }

  static double value_after(const std::string& label, const std::string& text) {
    return std::stod(text.substr(text.find(label) + label.size()));
  }

  // The training pass computes the perplexity of validation.
  static void expect_perplexity_of_training(const std::string& sources) {
    const double expected = std::ranges::min(logged("valid_perplexity"));
    const std::string command = "weft-score -m transformer --perplexity test.en" + sources;
    EXPECT_NEAR(value_after("\t", output_of(command)) / expected, 1, 2e-4);
    EXPECT_NEAR(value_after("\t", output_of(command + " --precision int8")) / expected, 1, 0.03);
  }
};

TEST_F(ScoringTransformers, GivesALanguageModelThePerplexityOfItsTraining) {
  output_of("head -n 150 train.en | paste -sd ' ' >> test.en");  // far longer than the context
  train(" --target train.en");
  expect_perplexity_of_training("");
  EXPECT_THAT(
      split_lines(output_of("printf 'a0 b1 %.0s' {1..200} | weft-score -m transformer --per-word | awk NF")),
      SizeIs(401));
  EXPECT_TRUE(fails_with("weft-score -m transformer --stream test.en", 2, "only an LSTM"));
}

TEST_F(ScoringTransformers, ConfirmsTheTrainingAndTheSearchOfATranslationModel) {
  output_of("sed -i '2s/.*//' test.de; sed -i '3s/.*//' test.fr");
  train(std::string(both) + " --valid-source test.de --valid-source test.fr");
  expect_perplexity_of_training(test_sources);

  output_of(nmt(both));
  for (const std::string models : {"-m transformer", "-m transformer -m m"}) {
    const std::vector<std::string> list =
        split_lines(output_of("weft-translate --top 3 --align --batch 7 " + models + test_sources +
                              " | weft-score -m transformer --nbest --unk plain --name F" + test_sources));
    ASSERT_THAT(list, SizeIs(3 * 30));
    for (const std::string& line : list) {
      EXPECT_NEAR(value_after("nmt0=", line), value_after("F=", line), 1e-3) << line;
      EXPECT_THAT(line, MatchesRegex(R"(.*\|\|\|( [0-2]-[0-9]+)+)"));
    }
  }
}

}  // namespace
}  // namespace weft
