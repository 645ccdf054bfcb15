// weft-cslm and weft-score, from text to scores. A process costs over a second on a GPU, so tests share
// runs.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/random.h"
#include "base/strings.h"
#include "io/model_file.h"
#include "support/backend.h"
#include "support/shell.h"
#include "support/training.h"

namespace weft {
namespace {

using testing::DoubleNear;
using testing::Le;
using testing::Pointwise;

using Row = std::vector<std::string>;

// The cells of each line. An empty line has none.
std::vector<Row> rows_of(const std::string& command) {
  std::vector<Row> rows;
  for (const std::string& line : split_lines(output_of(command))) {
    const std::vector<std::string_view> cells = split_tokens(line);
    rows.emplace_back(cells.begin(), cells.end());
  }
  return rows;
}

double perplexity_of(const std::string& model, const std::string& text = "valid") {
  return std::stod(rows_of(fmt::format("weft-score -m {} --perplexity {}", model, text)).at(0).back());
}

double best_logged() {
  const std::vector<double> all = logged("valid_perplexity");
  return all.empty() ? NAN : *std::min_element(all.begin(), all.end());
}

std::vector<float> values_of(const std::string& path, const std::string& tensor) {
  const ModelFile model = ModelFile::read(path);
  const std::span<const float> values = model.get<float>(tensor, model.shape(tensor));
  return {values.begin(), values.end()};
}

// The model has 27 words, with </s> and <unk>, which stands for the five that occur once.
class Cslm : public InFolder {
 protected:
  static constexpr int words = 27, oov_types = 5;
  static constexpr double learnt = 1.7;  // only with both words of context

  void SetUp() override {
    SKIP_WITHOUT_DEVICE();
    write_file("text", chains(400, 1) + "v w x y z\n");
    write_file("valid", chains(50, 2));
    write_file("steps", "batch = 64\nepochs = 12\nrate = 0.02\ndropout = 0\nlog = log\noutput = m\n");
    write_file("tiny", read_file("steps") + "order = 3\nsize = 12\nhidden = 33\nvalid = valid\n");
  }

  static std::string command(const std::string& options) { return "weft-cslm text --config tiny " + options; }

  // Returns what the run said.
  static std::string train(const std::string& options = "") { return output_of(command(options) + " 2>&1"); }
};

// Random words leave only the unigram to learn. If rare words were noise less often than they are targets,
// Adam would raise their scores without end.
TEST_F(Cslm, NceStaysNormalisedAmongManyRareWords) {
  std::string text;
  for (int i = 1; i <= 40000; ++i)
    text += fmt::format("w{}{}", random_bits(1, i) % 2000, i % 20 == 0 ? '\n' : ' ');
  write_file("rare", text);
  const std::string said = output_of(
      "weft-cslm rare --order 2 --size 8 --hidden none --no-tie --negative 8 --batch 128 --epochs 3 --rate "
      "0.004 --weight-decay 0 -o m 2>&1");
  EXPECT_NEAR(std::stod(said.substr(said.rfind("ln Z ") + 5)), 0, 0.1) << said;
}

TEST_F(Cslm, EachOutputLayerLearnsSumsToOneAndScoresAsItValidated) {
  for (const char* layer :
       {"--dropout 0.1", "--output-layer full --dropout 0.1", "--self-normalize 0.1", "--negative 99"}) {
    SCOPED_TRACE(layer);
    train(layer);
    EXPECT_LT(best_logged(), learnt);
    EXPECT_NEAR(perplexity_of("m"), best_logged(), 1e-3);

    const std::vector<Row> rows = rows_of(R"(printf 'c0 and\n\nnew words\n' | weft-score -m m --next 99)");
    ASSERT_EQ(rows.size(), 3);
    EXPECT_EQ(rows[0].at(0), "c1");
    for (const Row& row : rows) {
      ASSERT_EQ(row.size(), 2 * words);
      std::vector<double> chances;
      for (size_t i = 1; i < row.size(); i += 2) chances.push_back(std::exp(std::stod(row[i])));
      EXPECT_NEAR(std::accumulate(chances.begin(), chances.end(), 0.0), 1, 1e-4);
      EXPECT_TRUE(std::is_sorted(chances.rbegin(), chances.rend()));
    }
    EXPECT_THAT(rows_of("echo c0 and new | weft-score -m m --per-word").at(2),
                ElementsAre("new", StartsWith("-"), "c1"));
  }
}

TEST_F(Cslm, WithClassInputsWritesAPlainModelThatScoresAsItValidated) {
  for (const std::string options : {"", " --average 0"}) {
    train("--class-inputs" + options);
    EXPECT_LT(best_logged(), learnt);
    EXPECT_NEAR(perplexity_of("m"), best_logged(), 1e-3);
  }
  for (const std::string options :
       {"--no-tie", "--output-layer full", "--freeze vectors", "--schedule recover"})
    EXPECT_TRUE(fails_with(command("--class-inputs " + options), 2, "--class-inputs")) << options;
}

TEST_F(Cslm, HasDefaultsThatSuitTheRun) {
  const auto options_of = [](const std::string& options) {
    output_of("weft-cslm text --valid valid --order 2 --size 2 --hidden 2 " + options);
    return ModelFile::read("m").options;
  };
  using testing::Contains;
  using testing::IsSupersetOf;
  using testing::Key;
  using testing::Not;
  EXPECT_THAT(
      options_of("--epochs 1 -o m"),
      IsSupersetOf(Metadata{{"rate", "0.0037"}, {"rare-word-decay", "0.8"}, {"class-inputs", "true"}}));
  std::filesystem::rename("m", "parent");
  EXPECT_THAT(options_of("--epochs 1 --parent parent -o m"),
              AllOf(IsSupersetOf(Metadata{{"rate", "0.002"}, {"dropout", "0.3"}}),
                    Not(Contains(Key("rare-word-decay"))), Not(Contains(Key("class-inputs")))));

  // --patience ends this long run early.
  EXPECT_THAT(
      options_of(
          "--batch 4 --epochs 100000 --max-steps 30000 --checks 1000 --patience 1 --freeze vectors -o m"),
      AllOf(Contains(testing::Pair("rate", "0.003")), Not(Contains(Key("class-inputs")))));
}

// The small text has 256 tokens, and each hidden unit 16 weights.
TEST_F(Cslm, DropsMoreUnitsOfANetworkThatIsLargeForItsText) {
  output_of("printf 'a b c\\n%.0s' {1..1000} > large; head -n 64 large > small");
  for (const auto& [options, dropout] :
       Metadata{{"--hidden 16", "0.22"},
                {"--hidden 128", "0.38"},
                {"--hidden 128 --epochs 5 --batch 1024", "0.22"},
                {"large --hidden 128 --corpus-weights 1,0.001 --epochs 64", "0.3"},
                {"--hidden 128 --max-steps 10", "0.27"},
                {"--hidden 128 --dropout 0.1", "0.1"},
                {"--hidden 128 --no-tie", "0.22"},
                {"--hidden 128,128", "0.22"},
                {"--hidden 1024 --epochs 40", "0.5"}}) {
    output_of("weft-cslm --valid small --order 2 --size 8 --batch 256 -o m small " + options);
    EXPECT_EQ(ModelFile::read("m").options.at("dropout"), dropout) << options;
  }
}

TEST_F(Cslm, LearnsWithAnyStackAndWithSgd) {
  for (const char* options :
       {"--hidden 40,33,21 --activation tanh,hardtanh,identity --no-tie --rate 0.01",
        "--hidden none --no-tie --order 9",
        "--optimizer sgd --rate 0.15 --dropout 0.1 --clip 1 --clip-mode matrix --activation tanh"}) {
    SCOPED_TRACE(options);
    train(options);
    EXPECT_LT(best_logged(), learnt);
    EXPECT_NEAR(perplexity_of("m"), best_logged(), 1e-3);
  }
  EXPECT_THAT(output_of("weft-info m"), AllOf(HasSubstr("schedule: inverse"), HasSubstr("decay: 0.01")));
}

TEST_F(Cslm, CannotSeePastItsOrder) {
  train("--order 2");
  EXPECT_GT(best_logged(), 3.3);
}

TEST_F(Cslm, ScoresLinesWordsAndUnknownWords) {
  EXPECT_THAT(train(), AllOf(HasSubstr("27 words in 5 classes"), HasSubstr("class error")));
  write_file("lines", "one c0 and c1 and c2\ntwo <s> c0 and c1 and c2 </s>\nthree\nfour c0 new");
  const std::vector<Row> lines = rows_of("weft-score -m m --keyed --fields logprob,tokens,oov lines");
  ASSERT_EQ(lines.size(), 4);
  EXPECT_THAT(lines[0], ElementsAre("one", testing::_, "6", "0"));
  EXPECT_THAT(lines[2], ElementsAre("three", testing::_, "1", "0"));
  EXPECT_THAT(lines[3], ElementsAre("four", testing::_, "3", "1"));
  EXPECT_NEAR(std::stod(lines[1].at(1)), std::stod(lines[0].at(1)), 6e-4);

  const std::vector<Row> plain = rows_of("weft-score -m m --keyed --unk plain lines");
  EXPECT_NEAR(std::stod(plain.at(3).at(1)) - std::stod(lines[3].at(1)), std::log(oov_types), 3e-4);

  const std::vector<Row> tokens = rows_of("echo c0 and c1 and c2 | weft-score -m m --per-word");
  ASSERT_EQ(tokens.size(), 7);
  double sum = 0;
  for (size_t i = 0; i < 6; ++i) sum += std::stod(tokens[i].at(1));
  for (size_t i = 1; i < 6; ++i) EXPECT_EQ(tokens[i].at(2), tokens[i].at(0));
  EXPECT_EQ(tokens[5].at(0), "</s>");
  EXPECT_THAT(tokens[6], IsEmpty());
  EXPECT_NEAR(sum, std::stod(lines[0].at(1)), 6e-4);

  EXPECT_EQ(output_of("echo | weft-score -m m --no-bos --no-eos"), "0.000000\n");
  EXPECT_TRUE(fails_with("weft-score -m m --unnormalized valid", 2, "leave out --unnormalized"));
}

TEST_F(Cslm, RawScoresAreCloseToTrueOnesWhereTrainingAimedAtThat) {
  for (const char* layer : {"--self-normalize 1", "--output-layer nce"}) {
    SCOPED_TRACE(layer);
    EXPECT_THAT(train(layer), HasSubstr("ln Z"));
    const RunOutcome raw = run("echo c0 and c1 and c2 | weft-score -m m --unnormalized --fields mean");
    ASSERT_EQ(raw.status, 0) << raw.err;
    EXPECT_THAT(raw.err, HasSubstr("unnormalised"));
    EXPECT_NEAR(std::stod(raw.out), -std::log(best_logged()), 0.3);
  }
}

TEST_F(Cslm, TakesAVocabularyAndClassesFromFiles) {
  output_of("weft-vocab text | grep -v '^h' > vocab; echo 'unseen 9' >> vocab");
  output_of("weft-classes text --vocab vocab --classes 3 | grep -v '^a2' > classes");
  EXPECT_THAT(train("--vocab vocab --class-file classes --class-layout mkcls --max-steps 1"),
              AllOf(HasSubstr("25 words in 4 classes"), HasSubstr("such as 'a2'")));
  EXPECT_EQ(output_of("echo unseen h0 h1 a2 | weft-score -m m --fields oov"), "2\n");
}

TEST_F(Cslm, StartsFromVectorsAndExportsThem) {
  write_file("vectors", "3 2\n</s> 1 1\nand 0.5 -3\nother 1 2\n");
  const std::string start = "weft-cslm text --config steps --hidden 5 --max-steps 3 --vectors ";
  EXPECT_THAT(output_of(start + "vectors --freeze vectors 2>&1"), HasSubstr("1 of 25 words start from"));
  EXPECT_THAT(output_of("weft-vectors convert m"), AllOf(StartsWith("28 2\n"), HasSubstr("\nand 0.5 -3\n")));
  EXPECT_THAT(output_of("weft-info m"),
              AllOf(StartsWith("kind: cslm model\n"), HasSubstr("option size: 2\n"),
                    HasSubstr("tensor hidden.0.weight: F32 [5, 12]\n"), Not(HasSubstr("training."))));

  EXPECT_TRUE(fails_with(start + "vectors --size 3", 2, "have size 2, not 3"));
  write_file("unrelated", "2 2\n</s> 1 1\nother 1 2\n");
  EXPECT_TRUE(fails_with(start + "unrelated --quiet", 1, "none of its words"));
}

TEST_F(Cslm, AdaptsAParentAndLeavesFrozenPartsAlone) {
  train("--no-tie -o parent");
  const double before = best_logged();
  output_of("grep '^[ab]' text > narrow");
  const std::string adapt = "weft-cslm narrow --valid narrow --config steps --parent parent ";
  output_of(adapt + "--order 3 --freeze vectors,hidden");
  EXPECT_LT(best_logged(), before - 0.1);
  for (const char* tensor : {"vectors.target", "hidden.0.weight", "hidden.0.bias"})
    EXPECT_EQ(values_of("m", tensor), values_of("parent", tensor)) << tensor;
  EXPECT_NE(values_of("m", "output.weight"), values_of("parent", "output.weight"));

  EXPECT_TRUE(fails_with(adapt + "--hidden 34", 2, "has --hidden 33, not 34"));
  EXPECT_TRUE(fails_with(adapt + "--tie", 2, "has --tie false"));
  EXPECT_TRUE(fails_with(adapt + "--min-count 1", 2, "do not go together"));
  EXPECT_TRUE(fails_with(adapt + "--freeze vectors,hidden,output --quiet", 2, "nothing to train"));
}

TEST_F(Cslm, WeighsItsCorpora) {
  std::string one, other;
  for (int line = 0; line < 200; ++line) {
    one += "go left\n";
    other += "go right\n";
  }
  write_file("one", one);
  write_file("other", other);
  EXPECT_THAT(output_of("cat one one one one one other > valid\n"
                        "weft-cslm one other --config tiny --corpus-weights 2.5,0.5 --batch 200 2>&1"),
              HasSubstr("1,800 examples"));
  const Row next = rows_of("echo go | weft-score -m m --next 1").at(0);
  EXPECT_EQ(next.at(0), "left");
  EXPECT_NEAR(std::exp(std::stod(next.at(1))), 5.0 / 6, 0.1);
}

TEST_F(Cslm, HoldsLinesOutAndWorksInAPipeline) {
  const RunOutcome outcome =
      run("gzip < text | weft-cslm --config steps --order 3 --size 12 --hidden 33 -o - | gzip > piped");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("holds out 9 of the lines"), HasSubstr("2,352 examples")));
  EXPECT_LT(perplexity_of("piped"), learnt);
  EXPECT_THAT(list_folder(), ElementsAre("log", "piped", "steps", "text", "tiny", "valid"));
}

TEST_F(Cslm, ValidatesEvenlyFollowsItsScheduleAndEndsWithAValidation) {
  train("--checks 2 --max-steps 80 --schedule step --decay 0.1 --decay-from 2");
  EXPECT_THAT(logged("step"), ElementsAre(19, 38, 57, 76, 80));
  EXPECT_THAT(logged("epoch"), ElementsAre(1, 1, 2, 2, 3));
  EXPECT_THAT(logged("rate"), Pointwise(DoubleNear(1e-9), {0.02, 0.02, 0.002, 0.002, 0.0002}));
  EXPECT_EQ(logged("valid_perplexity").size(), 5);
}

// The better a network knows the text, the less it likes this validation text.
TEST_F(Cslm, KeepsTheBestValidationAndStopsEarly) {
  write_file("valid", "a2 a1 a0\nand and\n");
  EXPECT_THAT(train("--epochs 50 --checks 2 --patience 3"), HasSubstr("stopping early after 3 validations"));
  const std::vector<double> checks = logged("valid_perplexity");
  ASSERT_THAT(checks.size(), AllOf(testing::Ge(4), Le(20)));
  EXPECT_EQ(checks[checks.size() - 4], best_logged());
  EXPECT_NEAR(perplexity_of("m") / best_logged(), 1, 1e-3);
}

// This decay triples each weight in each step.
constexpr const char* explosive = "--weight-decay 200 --warmup 0 --patience 0 ";

TEST_F(Cslm, ALossThatIsNotFiniteStopsTheRunAndKeepsTheOldModel) {
  write_file("m", "old");
  EXPECT_TRUE(
      fails_with(command(explosive) + "--checkpoint-every 0 --quiet", 1, "a value is not finite in step"));
  EXPECT_EQ(read_file("m"), "old");
  for (const float value : values_of("m.checkpoint", "vectors.target")) ASSERT_TRUE(std::isfinite(value));
}

// A run that diverges leaves a checkpoint, with no race against a signal.
TEST_F(Cslm, ACheckpointIsAModelAndFitsOnlyItsOwnCommand) {
  const std::string same = command(explosive) + "--checks 38 --quiet ";
  EXPECT_TRUE(fails_with(same, 1, "m.checkpoint holds the best model so far"));
  EXPECT_NEAR(perplexity_of("m.checkpoint") / best_logged(), 1, 1e-3);
  EXPECT_THAT(output_of("weft-info m.checkpoint"),
              AllOf(StartsWith("kind: cslm checkpoint\n"), HasSubstr("progress step: ")));

  const std::string checkpoint = read_file("m.checkpoint");
  EXPECT_THAT(run(same + "--quiet=false --checkpoint-every 5").err, HasSubstr("resuming from m.checkpoint"));
  EXPECT_TRUE(fails_with(same + "--rate 0.01", 1, "with --rate '0.02', not '0.01'"));
  EXPECT_TRUE(fails_with(same + "valid", 1, "with other text"));
  EXPECT_TRUE(fails_with(same + "--classes 2", 1, "add --restart"));
  EXPECT_TRUE(fails_with(command("--parent m.checkpoint --restart"), 1, "also an output"));
  EXPECT_TRUE(read_file("m.checkpoint") == checkpoint);

  write_file("m.checkpoint", checkpoint.substr(0, checkpoint.size() / 2));
  EXPECT_TRUE(fails_with(same, 1, "add --restart"));
  train("--restart --max-steps 1");
  EXPECT_THAT(list_folder(), ElementsAre("log", "m", "steps", "text", "tiny", "valid"));
}

TEST_F(Cslm, ACutOrAlteredModelIsRefused) {
  train("--max-steps 1");
  std::string bytes = read_file("m");
  write_file("cut", bytes.substr(0, bytes.size() - 500));
  bytes[bytes.size() - 500] ^= 1;
  write_file("altered", bytes);
  EXPECT_TRUE(fails_with("weft-score -m cut valid", 1, "is cut"));
  EXPECT_TRUE(fails_with("weft-score -m altered valid", 1, "checksum"));
  EXPECT_TRUE(fails_with(command("--parent altered"), 1, "checksum"));
}

TEST_F(Cslm, RefusesBadInputAndKeepsTheOldModel) {
  write_file("m", "old");
  write_file("empty", "\n");
  EXPECT_TRUE(fails_with(command("--hidden 4000000,4000000"), 1, "memory for the weights"));
  EXPECT_TRUE(fails_with(command("--valid empty"), 1, "empty: there are no words"));
  EXPECT_TRUE(fails_with(command("--corpus-weights 0"), 1, "no examples"));
  EXPECT_TRUE(fails_with("echo a a | weft-cslm -o m", 1, "give --valid"));
  EXPECT_EQ(read_file("m"), "old");
  EXPECT_THAT(list_folder(), ElementsAre("empty", "m", "steps", "text", "tiny", "valid"));
}

TEST(CslmOptions, ThatContradictEachOtherOrHaveNoEffectAreWrongUsage) {
  const std::vector<Row> cases = {{"--order 1", "from 2 to 256"},
                                  {"--hidden 8,8 --activation relu,tanh,relu", "one for each layer"},
                                  {"--output-layer full --classes 9", "belongs to --output-layer class"},
                                  {"--self-normalize 0.1 --negative 5", "belongs to --output-layer nce"},
                                  {"--tie --no-tie", "do not go together"},
                                  {"--corpus-weights 1,2", "one for each text"},
                                  {"--freeze encoder", "vectors, hidden, output"},
                                  {"--class-layout brown", "without --class-file"},
                                  {"--clip-mode matrix", "without --clip"},
                                  {"--decay 0.8", "not trapezoid"},
                                  {"--optimizer sgd --hold 0.5", "not inverse"},
                                  {"--schedule plateau --decay-from 2", "belongs to --schedule step"}};
  for (const Row& each : cases) EXPECT_TRUE(fails_with("weft-cslm " + each[0], 2, each[1]));
}

}  // namespace
}  // namespace weft
