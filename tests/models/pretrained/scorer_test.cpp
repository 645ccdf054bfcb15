// Hugging Face folders. Each test changes a copy of a tiny Llama with random weights, whose widths all need
// padding. The expected scores are those of transformers 5.27 in fp32.
#include "models/pretrained/scorer.h"

#include <bit>
#include <cmath>

#include "api/loaded_model.h"
#include "decode/mixture.h"
#include "support/backend.h"
#include "support/decoders.h"
#include "support/shell.h"

namespace weft {
namespace {

const std::filesystem::path stored_llama = std::filesystem::absolute("tests/stored/llama-1");

class Pretrained : public InFolder {
 protected:
  using Keep = std::function<bool(const std::string& name)>;

  static constexpr std::string_view line = " the cat  sat on <|end|> é ";
  static constexpr double score_of_line = -113.9814, tolerance = 1e-3;

  void SetUp() override {
    SKIP_WITHOUT_DEVICE();
    open_device({});
    std::filesystem::copy(stored_llama, "llm");
  }

  // Of a key that is there twice, the last counts.
  static void configure(const std::string& members) {
    const std::string config = read_file(stored_llama / "config.json");
    write_file("llm/config.json", config.substr(0, config.rfind('}')) + "," + members + "}");
  }

  // The sample's values all fit fp16, and are normal there.
  static void save_tensors(const std::string& file, const std::string& type, const Keep& keep) {
    Names entries;
    std::string data;
    for (const auto& [name, tensor] : map_safetensors(stored_llama / "model.safetensors")) {
      if (!keep(name)) continue;
      std::vector<float> values(count_of(tensor.shape).value());
      tensor.read(0, values);
      const size_t begin = data.size();
      for (const float value : values) {
        std::uint32_t bits = std::bit_cast<std::uint32_t>(value);
        if (type == "F16")
          bits = (bits >> 16 & 0x8000) | std::bit_cast<std::uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
        data.append(reinterpret_cast<const char*>(&bits), type == "F16" ? 2 : 4);
      }
      entries.push_back(fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                                    type, join_list(tensor.shape), begin, data.size()));
    }
    const std::string header = "{" + join_list(entries) + "}";
    const size_t length = header.size();
    std::filesystem::remove("llm/" + file);
    write_file("llm/" + file,
               std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data);
  }

  static std::unique_ptr<Scorer> open(const std::string& prompt = "",
                                      ComputeType type = ComputeType::float32) {
    return make_pretrained_scorer(PretrainedFolder("llm"), type, prompt);
  }

  static SentenceScore scores_of(Scorer& scorer, std::string_view text) {
    const Sentence sentence{.tokens = split_tokens(text), .raw_text = text};
    return scorer.score({&sentence, 1}, {}).front();
  }

  static double total(Scorer& scorer, std::string_view text = line) {
    return ScoreSum().add(scores_of(scorer, text)).log_probability();
  }

  static std::string refusal() {
    return error_of([] { total(*open()); });
  }
};

TEST_F(Pretrained, ScoresRawTextAsTransformersDoes) {
  EXPECT_NEAR(total(*open()), score_of_line, tolerance);
  EXPECT_NEAR(total(*open()->clone(), "the cat"), -16.3450, tolerance);
  EXPECT_NEAR(total(*open("", ComputeType::int8)), score_of_line, 2);
}

TEST_F(Pretrained, ScalesRotaryPositionsInEitherSpelling) {
  const std::string original = R"("original_max_position_embeddings": 32})";
  for (
      const auto& [members, expected] : std::map<std::string, double>{
          {R"("rope_scaling": {"type": "linear", "factor": 3.0})", -112.9679},
          {R"("rope_scaling": {"type": "dynamic", "factor": 3.0})", score_of_line},
          {R"("rope_scaling": {"type": "yarn", "factor": 2.0,)" + original, -115.0593},
          {R"("rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,)" +
               original,
           -113.4787},
          {R"("rope_parameters": {"rope_type": "default", "rope_theta": 7.0})", -118.2345},
          {R"("rope_parameters": {"rope_type": "longrope", "short_factor": [1, 2, 3, 4],)" + original,
           -113.7386},
          {R"("rope_parameters": {"rope_type": "proportional", "partial_rotary_factor": 0.5})", -117.1650}}) {
    configure(members);
    EXPECT_NEAR(total(*open()), expected, tolerance) << members;
  }
}

TEST_F(Pretrained, HasTheBiasesAndWindowsOfEachFamily) {
  configure(R"("model_type": "mistral", "sliding_window": 3)");
  EXPECT_THAT(refusal(), HasSubstr("does not implement the tensor 'layers.0.mlp.down_proj.bias'"));
  save_tensors("model.safetensors", "F32", [](const std::string& name) { return !name.ends_with("bias"); });
  EXPECT_NEAR(total(*open()), -126.4583, tolerance);

  const std::string qwen = R"("model_type": "qwen2", "use_sliding_window": true, "sliding_window": 3,)";
  configure(qwen + R"("max_window_layers": 1)");
  EXPECT_THAT(refusal(), HasSubstr("lack the tensor 'layers.0.self_attn.k_proj.bias'"));
  save_tensors("model.safetensors", "F32", [](const std::string& name) {
    return !name.ends_with("bias") ||
           !(name.ends_with("o_proj.bias") || name.find("mlp") != std::string::npos);
  });
  EXPECT_NEAR(total(*open()), -120.5783, tolerance);
  configure(qwen + R"("layer_types": ["full_attention", "sliding_attention"])");
  EXPECT_NEAR(total(*open()), -120.5783, tolerance);
}

TEST_F(Pretrained, ReadsShardsOfAnyFloatType) {
  std::filesystem::rename("llm/model.safetensors", "llm/pytorch_model.bin");
  EXPECT_THAT(refusal(), HasSubstr("pickle"));
  save_tensors("a", "F16", [](const std::string& name) { return name.size() % 2 == 0; });
  save_tensors("b", "F32", [](const std::string& name) { return name.size() % 2 == 1; });
  write_file("llm/model.safetensors.index.json", R"({"weight_map": {"x": "a", "y": "b", "z": "a"}})");
  EXPECT_NEAR(total(*open()), score_of_line, tolerance);
  write_file("llm/b", read_file("llm/b").substr(0, 5000));
  EXPECT_THAT(refusal(), AllOf(StartsWith("llm/b:"), HasSubstr("cut short")));
  write_file("llm/b", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(), HasSubstr("git lfs pull"));
}

TEST_F(Pretrained, RefusesByNameWhatIsNotImplementedOrDoesNotFit) {
  for (const auto& [members, named] : std::map<std::string, std::string>{
           {R"("model_type": "gemma")", "'gemma'"},
           {R"("architectures": ["LlamaForSequenceClassification"])", "'LlamaForSequenceClassification'"},
           {R"("auto_map": {"AutoModel": "code.Model"})", "'auto_map'"},
           {R"("quantization_config": {"bits": 4})", "'quantization_config'"},
           {R"("transformers_weights": "other.safetensors")", "'transformers_weights'"},
           {R"("hidden_act": "gelu")", "'gelu'"},
           {R"("rope_interleaved": true)", "'rope_interleaved'"},
           {R"("rope_scaling": {"type": "su"})", "'su'"},
           {R"("partial_rotary_factor": 0.5)", "'partial_rotary_factor'"},
           {R"("layer_types": ["linear_attention", "full_attention"])", "'linear_attention'"},
           {R"("eos_token_id": [277])", "'eos_token_id'"},
           {R"("hidden_size": "12")", "'hidden_size' must be a number"},
           {R"("intermediate_size": 11)", "config.json calls for [12, 11]"},
           {R"("tie_word_embeddings": false)", "'lm_head.weight'"},
           {R"("hidden_size": 1000000, "intermediate_size": 4000000)", "TB"}}) {
    configure(members);
    EXPECT_THAT(refusal(), HasSubstr(named)) << members;
  }
  write_file("llm/adapter_config.json", "{}");
  EXPECT_THAT(refusal(), HasSubstr("does not implement adapters"));
}

TEST_F(Pretrained, RefusesWeightsThatAreZerosOrNotNumbers) {
  const auto fill_tensor = [](const std::string& name, char byte) {
    const MappedTensor tensor = map_safetensors(stored_llama / "model.safetensors").at(name);
    std::string file(tensor.file->bytes());
    std::fill_n(file.begin() + (tensor.bytes.data() - tensor.file->bytes().data()), tensor.bytes.size(),
                byte);
    std::filesystem::remove("llm/model.safetensors");
    write_file("llm/model.safetensors", file);
  };
  fill_tensor("model.layers.1.input_layernorm.weight", '\0');
  EXPECT_THAT(refusal(), HasSubstr("'layers.1.input_layernorm.weight' is all zeros"));

  fill_tensor("model.norm.weight", '\xFF');
  const auto names_the_cause = AllOf(StartsWith("llm:"), HasSubstr("not numbers"));
  EXPECT_THAT(refusal(), names_the_cause);
  const std::unique_ptr<IncrementalDecoder> decoder = open()->make_decoder();
  const std::vector<DecoderState> states = decoder->start(std::vector<Sources>(1), /*bos=*/true);
  EXPECT_THAT(error_of([&] { decoder->log_probabilities(states, std::vector{decoder->eos()}); }),
              names_the_cause);
  EXPECT_THAT(error_of([&] { decoder->top_k(states, 2, {}); }), names_the_cause);
}

// The sample has biases, which a first input of zeros would pass on to the logits.
TEST_F(Pretrained, FindsAllFirstTokensEquallyProbableWithoutBos) {
  const Sentence sentence{.tokens = {"the", "cat"}};
  EXPECT_NEAR(open()->score({&sentence, 1}, {.starts = false}).front().tokens.front().log_probability,
              -std::log(277.0), tolerance);
}

// As <|endoftext|> does in a chat model, whose configuration names only the end of a turn.
TEST_F(Pretrained, EndsAContinuationAtAnySpecialToken) {
  configure(R"("bos_token_id": 0, "eos_token_id": 0)");
  EXPECT_EQ(open()->make_decoder()->decode(std::vector<Id>{1}), "\n");
}

TEST_F(Pretrained, GivesAMixtureNoUnknownWordIfItHasNone) {
  const std::unique_ptr<IncrementalDecoder> mixed =
      make_mixture(SharedScorers{open(), open()}, {0.5, 0.5}, /*shares_unknown=*/false)->make_decoder();
  EXPECT_EQ(
      mixed->log_probabilities(mixed->start(std::vector<Sources>(1), /*bos=*/true), std::vector{mixed->unk()})
          .front(),
      -HUGE_VAL);
}

TEST_F(Pretrained, JoinsThePromptToTheLineAsInRunningText) {
  EXPECT_NEAR(total(*open("a red mat"), "the cat"), -22.6532, tolerance);
  EXPECT_NEAR(total(*open("a red mat "), "the cat"), -22.6532, tolerance);
  EXPECT_NEAR(total(*open("a red mat\n"), "the cat"), -17.0592, tolerance);
}

TEST_F(Pretrained, ScoresEveryTokenOfALineBeyondItsContext) {
  const std::unique_ptr<Scorer> whole = open();
  configure(R"("max_position_embeddings": 8)");
  const std::unique_ptr<Scorer> windowed = open();
  const SentenceScore expected = scores_of(*whole, line), found = scores_of(*windowed, line);
  ASSERT_EQ(found.tokens.size(), expected.tokens.size());
  EXPECT_NEAR(found.tokens[7].log_probability, expected.tokens[7].log_probability, tolerance);
  // The second window has the last four tokens of the first, which are a space, " sat", " on" and a space.
  EXPECT_NEAR(found.tokens[8].log_probability, scores_of(*whole, "  sat on <|").tokens[5].log_probability,
              tolerance);
}

TEST_F(Pretrained, DecodesTokenByTokenAsItScores) {
  configure(R"("bos_token_id": null, "eos_token_id": [1, 0])");
  const std::vector<Sentence> sentences = {{{"the", "cat", "é"}}, {{"the", "mat"}}, {}};
  expect_decoder_matches_scorer(*open("a cat"), sentences);
  const std::unique_ptr<IncrementalDecoder> decoder = open("a cat")->make_decoder();
  EXPECT_EQ(decoder->decode(decoder->encode({"the", "é", "</s>"})), "the é </s>");
}

TEST_F(Pretrained, AdvancesByWholeWordsAloneOrInAMixture) {
  for (const Names& paths : {Names{"llm"}, Names{"llm", "llm/"}}) {
    const auto model = std::make_shared<LoadedModel>(paths, std::vector<double>(), Names());
    std::vector<ModelState> states = model->start(1, {}, /*bos=*/true, {});
    double sum = 0;
    for (const std::string_view word : {"the", "cat", "sits"}) {
      const ScoredState next = model->advance(states, {word}).front();
      sum += next.log_probability;
      states = {next.state};
    }
    sum += model->end(states).front();
    EXPECT_NEAR(sum, total(*open(), "the cat sits"), tolerance);
    EXPECT_NEAR(sum, model->score_sums({"the cat sits\n"}, {}, {}, [] {}).front().log_probability, tolerance);
  }
}

TEST_F(Pretrained, ServesTheTools) {
  write_file("text", fmt::format("{}\r\n", line));
  EXPECT_NEAR(std::stod(output_of("weft-score -m llm/ text")), score_of_line, tolerance);
  EXPECT_EQ(output_of("echo '<s> cat' | weft-score -m llm --per-word | cut -f 1 | xargs"),
            "< s > Ġcat </s>\n");
  EXPECT_EQ(output_of("weft-tokenize -m llm text | wc -w"), "18\n");
  EXPECT_THAT(output_of("weft-info llm"), AllOf(HasSubstr("family: llama\n"), HasSubstr("context: 64\n")));

  write_file("slf", "N=3 L=2\nI=0\nI=1\nI=2\nJ=0 S=0 E=1 W=the\nJ=1 S=1 E=2 W=cat\n");
  const std::string listed = output_of(
      "weft-lattice nbest -m llm slf | weft-score -m llm --prompt 'a red mat' --nbest --name Prompted0");
  EXPECT_THAT(listed, AllOf(HasSubstr("= -16.34"), HasSubstr("Prompted0= -22.65")));

  const Names samples = split_lines(
      output_of("printf 'the  cat\\n%.0s' 1 2 3 | weft-translate -m llm --sampling --max-length 9"));
  EXPECT_THAT(samples, AllOf(testing::SizeIs(3), testing::Each(StartsWith("the  cat"))));
  EXPECT_GT(join_list(samples, "").size(), 3 * std::string("the  cat").size());

  write_file("records", R"({"text": "the cat\r\nthe cat"})");
  EXPECT_NEAR(std::stod(output_of("weft-score -m llm --text-field text records")), 2 * -16.3450, tolerance);
  EXPECT_THAT(output_of("echo 'a <s> b' | weft-score -m llm 2>&1"), Not(HasSubstr("<unk>")));
  EXPECT_THAT(output_of("echo '0 ||| a <s> b ||| A= 1 ||| 1' | weft-score -m llm --nbest 2>&1"),
              Not(HasSubstr("<unk>")));

  EXPECT_TRUE(fails_with("weft-score -m llm/model.safetensors text", 1, "whole Hugging Face folder"));
  EXPECT_TRUE(fails_with("weft-score -m . text", 1, "without config.json"));
  EXPECT_TRUE(fails_with("weft-score -m text --prompt a text", 2, "leave out --prompt"));
}

}  // namespace
}  // namespace weft
