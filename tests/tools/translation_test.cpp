// weft-nmt, weft-translate and weft-score, from parallel texts to translations. A process costs over a second
// on a card, so tests share runs.
#include "support/translation.h"

#include <algorithm>

#include "formats/model_file.h"

namespace weft {
namespace {

using testing::MatchesRegex;
using testing::SizeIs;

class Translation : public InParallelFolder {
 protected:
  static std::string tensor_of(const std::string& path, const std::string& name) {
    return std::string(ModelFile::read(path).tensors().at(name).bytes());
  }

  static double number_after(const std::string& label, const std::string& text) {
    return std::stod(text.substr(text.find(label) + label.size()));
  }

  static double scored_perplexity(const std::string& arguments) {
    return number_after("\t", output_of("weft-score -m m --perplexity " + arguments));
  }

  static double best_perplexity() {
    const std::vector<double> all = logged("valid_perplexity");
    return *std::min_element(all.begin(), all.end());
  }
};

TEST_F(Translation, LearnsWhatOnlyBothSourcesTellAndScoresItAlike) {
  output_of(
      std::string(
          "weft-nmt --config learn --valid-source test.de --valid-source test.fr --valid-target test.en") +
      both);
  const std::string translate = std::string("weft-translate -m m") + test_sources;
  const std::string bleu = output_of(translate + " | weft-eval --ref test.en");
  EXPECT_GT(number_after(",", bleu), 95) << bleu;  // of single words; one source allows 50
  EXPECT_NEAR(scored_perplexity(test_sources + std::string(" test.en")), best_perplexity(), 1e-3);

  const std::string add_score = std::string(" | weft-score -m m --nbest --unk plain --name F") + test_sources;
  const std::vector<std::string> list =
      split_lines(output_of(translate + " --top 7 --align --batch 4" + add_score));
  ASSERT_THAT(list, SizeIs(7 * 30));
  EXPECT_THAT(
      list.back(),
      MatchesRegex(
          R"(29 \|\|\| .* \|\|\| nmt0= -[0-9.]+ len= [2-9] F= -[0-9.]+ \|\|\| -[0-9.]+ \|\|\| [0-2]-0.*)"));
  for (const std::string& line : list)
    EXPECT_NEAR(number_after("nmt0=", line), number_after("F=", line), 3e-4);

  EXPECT_THAT(run("weft-translate -m m --source test.fr --source test.de").err,
              HasSubstr("whether the sources are swapped"));
  EXPECT_THAT(run("weft-translate -m m --source test.de --source none").err,
              HasSubstr("line 1: source 2 is absent"));
  EXPECT_THAT(output_of("weft-vectors convert m --side source2"), HasSubstr("\n1 "));
}

TEST_F(Translation, GivesALineForEachLineWhateverItHolds) {
  output_of(nmt("--source train.de --target train.en"));
  write_file("odd", "a\r\n\n \t\n<s> </s>\n\xff ||| </s> x\n" + std::string("a b c a b c\nb"));
  const RunOutcome plain = run("weft-translate -m m --max-input 5 < odd");
  EXPECT_THAT(split_lines(plain.out),
              ElementsAre(Not(IsEmpty()), "", "", "", Not(IsEmpty()), Not(IsEmpty()), Not(IsEmpty())));
  EXPECT_THAT(plain.err, HasSubstr("line 6: source 1 has 6 tokens"));
  EXPECT_EQ(output_of("echo | weft-translate -m m -m m --top 3"),
            "0 |||  ||| nmt0= 0.0000 nmt1= 0.0000 len= 0 ||| 0.0000\n");
  EXPECT_THAT(split_lines(output_of("weft-score -m m --source odd odd")),
              AllOf(SizeIs(7), testing::Each(StartsWith("-"))));

  // The second line is written only once the first has been answered.
  EXPECT_THAT(split_lines(output_of(R"(coproc weft-translate -m m
      for line in a b; do echo $line >&${COPROC[1]}; read -r -t 60 answer <&${COPROC[0]} && echo "$answer"; done)")),
              SizeIs(2));
}

TEST_F(Translation, JoinsModelsWhoseWordsHaveAnotherOrder) {
  output_of(nmt("") + both);
  output_of(nmt("--classes 3 -o classes") + both);
  ASSERT_NE(tensor_of("m", "words.target"), tensor_of("classes", "words.target"));
  const std::string add_score =
      std::string(" | weft-score -m classes --nbest --unk plain --name F") + test_sources;
  const std::vector<std::string> list = split_lines(
      output_of(std::string("weft-translate -m m -m classes --top 2") + test_sources + add_score));
  EXPECT_THAT(list, SizeIs(60));
  for (const std::string& line : list)
    EXPECT_NEAR(number_after("nmt1=", line), number_after("F=", line), 1e-3);
}

// Each name occurs once, so all are <unk> on both sides.
TEST_F(Translation, ReplacesUnknownWordsByTheirSource) {
  output_of(R"((seq 300; echo a; echo a) > names; echo 'Zug train 0.5' > dictionary)");
  output_of("weft-nmt --config learn --epochs 2 --source names --target names");
  write_file("new", "Zug\nA|B\n");
  EXPECT_EQ(output_of("weft-translate -m m new"), "<unk>\n<unk>\n");
  EXPECT_EQ(output_of("weft-translate -m m new --replace-unk --dictionary dictionary --align"),
            "train ||| 0-0\nA|B ||| 0-0\n");
  EXPECT_THAT(output_of("weft-translate -m m new --replace-unk --top 1"),
              HasSubstr("1 ||| A&#124;B ||| nmt0="));
  EXPECT_THAT(output_of("weft-translate -m m new --no-unk"), Not(HasSubstr("<unk>")));
}

TEST_F(Translation, KeepsItsSubwordsInTheModel) {
  output_of(
      "weft-nmt --config learn --epochs 4 --pieces 266 --source train.en --target train.en --output-layer "
      "class");
  EXPECT_THAT(output_of("weft-translate -m m test.en | head -n 1"), MatchesRegex("[a-c][01]( [a-c][01])*\n"));
  EXPECT_THAT(output_of("echo 'a0 é' | weft-score -m m --source <(echo a0) --per-word"),
              HasSubstr("<0xC3>\t-"));
  EXPECT_THAT(split_lines(output_of("echo a0 | weft-translate -m m --beam 300 --top 300 --max-ratio 0")),
              AllOf(SizeIs(300), Not(testing::Contains(StartsWith("0 |||  |||")))));
  EXPECT_TRUE(fails_with(nmt("--source test.de --target test.en --parent m --size 24 --max-vocab 5 -o again"),
                         2, "none does"));

  write_file("spm", tensor_of("m", "pieces.target"));
  output_of(nmt("--target test.en --target-spm spm -o again"));
  EXPECT_EQ(tensor_of("again", "pieces.target"), read_file("spm"));
  EXPECT_TRUE(
      fails_with(nmt("--target test.en --target-spm test.de"), 1, "test.de: this is no SentencePiece model"));
  EXPECT_TRUE(fails_with(nmt("--target test.en --pieces 100"), 1, "raise --pieces"));
}

// A line repeats the one before it, but for every twentieth.
TEST_F(Translation, WithNoSourceIsALanguageModelThatCanStream) {
  output_of(R"(awk 'BEGIN { for (i = 0; i < 1500; i++) print "w" int(i / 20) * 7 % 5 }' > runs)");
  const std::string command = "weft-nmt --config learn --epochs 4 --target runs --valid-target runs";
  output_of(command + " --stream --bptt 7 --batch 4 --no-tie");
  EXPECT_LT(best_perplexity(), 1.4);
  EXPECT_NEAR(scored_perplexity("--stream runs"), best_perplexity(), 1e-3);
  EXPECT_GT(scored_perplexity("runs"), 2.2);  // the root of 5, at best
  EXPECT_THAT(output_of("echo w1 | weft-score -m m --next 2"),
              MatchesRegex("</s>\t-[0-9.]+\t[^\t]+\t-[0-9.]+\n"));
  EXPECT_TRUE(fails_with("weft-translate -m m runs", 1, "this is a language model"));

  output_of(command + " --epochs 1 --batch 100 --negative 5");
  EXPECT_NEAR(scored_perplexity("runs"), best_perplexity(), 1e-3);
  EXPECT_THAT(split_lines(output_of("weft-score -m m --unnormalized test.en")), SizeIs(30));
}

TEST_F(Translation, StartsFromAParentOrVectorsAndLeavesFrozenPartsAlone) {
  write_file("vectors", "2 8\nb 1 2 3 4 5 6 7 8\nz 0 0 0 0 0 0 0 0\n");
  const std::string frozen = " --freeze source-vectors,output";
  EXPECT_THAT(run(nmt("--source train.de --target train.en --source-vectors vectors -o parent" + frozen)).err,
              HasSubstr("1 of 3 words start from vectors"));
  output_of("tr a x < train.de > other");
  output_of(nmt("--source other --target train.en --parent parent" + frozen));
  for (const char* name : {"vectors.target", "output.bias"})
    EXPECT_EQ(tensor_of("m", name), tensor_of("parent", name));
  EXPECT_NE(tensor_of("m", "decoder.0.feed"), tensor_of("parent", "decoder.0.feed"));
  EXPECT_THAT(output_of("weft-vectors lookup m --side source1 b x"),
              MatchesRegex("b 1[.0]* 2.* 8[.0]*\nx .*"));

  EXPECT_THAT(run(nmt("--source other --target train.fr --parent parent")).err,
              HasSubstr("train.fr: 100% of its words are outside"));
  EXPECT_TRUE(fails_with(nmt("--parent parent") + both, 2, "this model has 1 source, not 2"));
  EXPECT_TRUE(
      fails_with(nmt("--source other --target train.en --parent parent --no-feed"), 2, "has --feed true"));
  EXPECT_TRUE(
      fails_with(nmt("--size 6 --target train.de --target-vectors vectors"), 2, "these vectors have size 8"));
}

TEST_F(Translation, TakesOneVocabularyAndOneSetOfVectorsForEverySide) {
  write_file("vocabulary", "a 5\nb1 5\n");
  write_file("vectors", "2 8\na 1 2 3 4 5 6 7 8\nb1 8 7 6 5 4 3 2 1\n");
  const std::string texts = " --source train.de --target train.en";
  output_of(nmt("--vocab vocabulary --vectors vectors --freeze source-vectors,target-vectors" + texts));
  for (const std::string side : {"source1", "target"}) {
    EXPECT_THAT(output_of("weft-vectors lookup m a b1 --side " + side),
                MatchesRegex("a 1[.0]* 2.* 8[.0]*\nb1 8[.0]* 7.* 1[.0]*\n"));
  }
  output_of(nmt("--vocab <(cat vocabulary) --target train.en"));
  EXPECT_TRUE(fails_with(nmt("--vocab <(cat vocabulary)" + texts), 2, "once for each side"));
  EXPECT_TRUE(fails_with(nmt("--vectors vectors --target-vectors vectors" + texts), 2, "do not go together"));
}

TEST_F(Translation, LetsTheCommandLineTurnAroundAFlagOfTheConfiguration) {
  output_of("echo 'tie = true' >> brief");
  EXPECT_THAT(output_of(nmt("--target train.en --no-tie && weft-info m")), HasSubstr("option tie: false"));
  EXPECT_TRUE(
      fails_with(nmt("--target train.en --tie --no-tie"), 2, "--tie and --no-tie do not go together"));
}

TEST_F(Translation, RefusesWhatCannotWork) {
  EXPECT_TRUE(fails_with(nmt("--source train.de --source test.fr --target train.en"), 1,
                         "train.de has 320 lines, test.fr has 30 lines, train.en has 320 lines"));
  EXPECT_TRUE(
      fails_with(nmt("--source train.de --target train.en --valid-source train.de --valid-target test.en"), 1,
                 "test.en has 30 lines"));
  EXPECT_TRUE(fails_with("sed 's/$/ a/' train.en | " + nmt("--target - --max-length 1 --quiet"), 1,
                         "no line is left"));
  EXPECT_FALSE(std::filesystem::exists("m"));
  write_file("m", "old");
  EXPECT_TRUE(fails_with(nmt("--optimizer sgd --rate 1e38 --clip 0 --quiet") + both, 1, "training diverged"));
  EXPECT_TRUE(fails_with(nmt("--size 65536 --layers 32 --quiet") + both, 1, " TB needed"));
  EXPECT_EQ(read_file("m"), "old");
  for (const auto& [options, message] : std::vector<std::pair<std::string, std::string>>{
           {"--size 7", "choose an even size"},
           {"--combiner copy", "takes one source"},
           {"--valid-source test.de --valid-target test.en", "give one for each source"},
           {"--stream", "--stream"},
           {"--window 2 --attention global", "--window belongs to --attention local"},
           {"--negative 5 --smoothing 0.1", "--smoothing belongs to"},
           {"--attention none --freeze attention", "no weights for --freeze attention"}})
    EXPECT_TRUE(fails_with(nmt(options) + both, 2, message));

  output_of(nmt("--attention none") + both);
  output_of(nmt("--source train.de --source train.fr --target train.de -o other"));
  EXPECT_TRUE(fails_with("weft-translate -m m test.de", 2, "needs 2 sources, not 1"));
  EXPECT_TRUE(fails_with("weft-translate -m m --source test.de --source train.fr -o out", 1,
                         "train.fr has 320 lines"));
  EXPECT_TRUE(fails_with(
      "echo '0 ||| a0 ||| F= 1 ||| 1' | weft-score -m m --nbest --source test.de --source train.fr -o out", 1,
      "train.fr has 320 lines"));
  EXPECT_TRUE(fails_with(std::string("weft-translate -m m --align") + test_sources, 2, "has no attention"));
  EXPECT_TRUE(
      fails_with(std::string("weft-translate -m m -m other") + test_sources, 1, "its target vocabulary"));
}

}  // namespace
}  // namespace weft
