// weft-nmt --architecture transformer.
#include <algorithm>

#include "io/model_file.h"
#include "support/translation.h"

namespace weft {
namespace {

const std::string stored_transformer = std::filesystem::absolute("tests/stored/transformer-1.weft").string();

class TransformerTool : public InParallelFolder {
 protected:
  static std::string train(const std::string& options) {
    return "weft-nmt --architecture transformer --size 64 --hidden 16 --layers 2 --threads 1 --log log " +
           options;
  }

  static std::string tensor_of(const std::string& path, const std::string& name) {
    return std::string(ModelFile::read(path).tensors().at(name).bytes());
  }

  static double perplexity_of(const std::string& arguments) {
    const std::string said = output_of("weft-score --perplexity " + arguments);
    return std::stod(said.substr(said.find('\t')));
  }
};

// A line is one word and </s>. One source leaves two choices or three, and so a perplexity of 1.41 or more.
TEST_F(TransformerTool, LearnsFromBothSourcesAndValidatesAsWeftScoreScores) {
  output_of("sed -i 's/ .*//' train.* test.*");
  output_of(train("--batch-tokens 64 --epochs 12 --dropout 0.1 --smoothing 0 --valid-metric perplexity -o m "
                  "--valid-source test.de --valid-source test.fr --valid-target test.en") +
            both);
  const double best = std::ranges::min(logged("valid_perplexity"));
  EXPECT_LT(best, 1.25);
  EXPECT_NEAR(perplexity_of(std::string("-m m test.en") + test_sources), best, 1e-3);
  EXPECT_THAT(output_of("weft-info m"), AllOf(HasSubstr("architecture: transformer"), HasSubstr("hidden: 16"),
                                              Not(HasSubstr("combiner"))));
  EXPECT_THAT(output_of("weft-vectors convert m --side source2"), HasSubstr("\n1 "));
}

TEST_F(TransformerTool, TakesItsArchitectureFromAParentAndLeavesFrozenPartsAlone) {
  output_of(train("--source train.de --target train.en --max-steps 2 -o parent"));
  const std::string tune = "weft-nmt --parent parent --source train.fr --target train.en --max-steps 2 -o m ";
  output_of(tune + "--freeze attention,output");
  for (const char* name : {"vectors.target", "decoder.0.cross.kv", "decoder.0.cross.norm"})
    EXPECT_EQ(tensor_of("m", name), tensor_of("parent", name));
  EXPECT_NE(tensor_of("m", "encoder.norm"), tensor_of("parent", "encoder.norm"));
  EXPECT_TRUE(fails_with(tune + "--architecture lstm", 2, "has --architecture transformer"));
  EXPECT_TRUE(fails_with(tune + "--no-feed", 2, "--no-feed belongs to --architecture lstm"));
}

TEST_F(TransformerTool, SharesOneEmbeddingAmongSidesWithTheSamePieces) {
  output_of(train("--pieces 270 --shared-pieces --source-dropout 0.3 --max-steps 2 -o m") + both);
  const ModelFile file = ModelFile::read("m");
  EXPECT_TRUE(file.has("vectors.target") && !file.has("vectors.source1") && !file.has("vectors.source2"));
  EXPECT_GT(perplexity_of(std::string("-m m test.en") + test_sources), 1);
  EXPECT_THAT(output_of("weft-vectors convert m --side source2"), HasSubstr("\n\u2581"));

  write_file("spm", tensor_of("m", "pieces.target"));
  output_of(
      train("--source train.de --target train.en --source-spm spm --target-spm spm --max-steps 1 -o m"));
  EXPECT_FALSE(ModelFile::read("m").has("vectors.source1"));
}

TEST_F(TransformerTool, StartsANewTargetWordFromItsParentsMeanEmbedding) {
  output_of(train("--target train.en --max-steps 1 -o parent"));
  output_of(
      "sed -i 's/c1/new/' train.en; weft-nmt --parent parent --target train.en --max-steps 1 --rate 1e-9 -o "
      "m");
  const ModelFile parent = ModelFile::read("parent"), child = ModelFile::read("m");
  const WordTable words = child.words("words.target");
  const Index known = words.size() - 1;
  const std::span<const float> old = parent.get<float>("vectors.target", {known, 64}),
                               own = child.get<float>("vectors.target", {known + 1, 64});
  for (Index column = 0; column < 64; ++column) {
    double sum = 0;
    for (Index row = 0; row < known; ++row) sum += old[row * 64 + column];
    EXPECT_NEAR(own[Index{words.find("new")} * 64 + column], sum / static_cast<double>(known), 1e-5);
  }
}

TEST_F(TransformerTool, WithNoSourceIsALanguageModelWhoseDefaultsFollowTheText) {
  output_of("weft-nmt --architecture transformer --target train.en --size 64 --max-steps 1 -o m");
  const Metadata options = ModelFile::read("m").options;
  EXPECT_EQ(options.at("hidden"), "192");
  EXPECT_EQ(options.at("batch-tokens"), "256");
  EXPECT_EQ(options.at("smoothing"), "0");
}

TEST_F(TransformerTool, RefusesTheOptionsOfTheOtherArchitectureByName) {
  const std::string command = "weft-nmt --target train.en -o m ";
  for (const auto& [options, message] : std::vector<std::pair<std::string, std::string>>{
           {"--stream", "--stream belongs to --architecture lstm"},
           {"--batch 8", "--batch belongs to --architecture lstm"},
           {"--source train.de --freeze combiner", "no weights for --freeze combiner"},
           {"--size 100", "choose 128"}})
    EXPECT_TRUE(fails_with(command + "--architecture transformer " + options, 2, message));
  EXPECT_TRUE(fails_with(command + "--hidden 64", 2, "--hidden belongs to --architecture transformer"));
}

// The figure is that of bench/peers/torch_transformer.py with these weights.
TEST_F(TransformerTool, OpensAStoredModel) {
  write_file("de", "die katze\nein hund\n");
  write_file("en", "the cat\nthe dog sleeps\n");
  EXPECT_NEAR(perplexity_of("--unk plain --source de en -m " + stored_transformer), 15.914, 2e-3);
}

}  // namespace
}  // namespace weft
