// Reads config.json, in the spellings of transformers 4 and 5.
#include <algorithm>
#include <numbers>

#include "base/unicode.h"
#include "io/json.h"
#include "models/pretrained/folder.h"

namespace weft {
namespace {

constexpr Index largest_width = Index{1} << 22, longest_context = Index{1} << 30;

void refuse_extensions(const JsonValue& json, const std::string& family) {
  if (family != "llama" && family != "mistral" && family != "qwen2")
    throw json["model_type"].unsupported("it reads llama, mistral and qwen2");
  for (const JsonValue& name : json["architectures"].items()) {
    if (lower_case(name.text()) != family + "forcausallm")
      throw name.unsupported("it needs the family's own class that ends in ForCausalLM");
  }
  if (json["auto_map"].is_set()) throw json["auto_map"].unsupported("it runs no code from a folder");
  if (json["transformers_weights"].is_set())
    throw json["transformers_weights"].unsupported("the weights must be in model.safetensors or its shards");
  for (const char* key : {"quantization_config", "quantization", "compression_config"}) {
    if (json[key].is_set()) throw json[key].unsupported("give the model in fp32, fp16 or bf16");
  }
  if (const std::string_view activation = json["hidden_act"].text("silu");
      activation != "silu" && activation != "swish")
    throw json["hidden_act"].unsupported("the activation must be silu");
  if (!json["is_causal"].flag(true)) throw json["is_causal"].unsupported("a language model must be causal");
  // Related families change the block by these.
  for (const char* key :
       {"rope_interleaved", "no_rope_layers", "use_mrope", "use_qk_norm", "clip_qkv", "per_layer_config",
        "attn_logit_softcapping", "final_logit_softcapping", "num_local_experts", "num_experts"}) {
    if (json[key].is_set()) throw json[key].unsupported("it reads the family's plain block");
  }
}

// The Llama family has no windows. A null window is none, but an absent one has a default.
std::vector<Index> read_windows(const JsonValue& json, const std::string& family, Index layers) {
  const bool is_qwen = family == "qwen2";
  const bool has_window = is_qwen ? json["use_sliding_window"].flag(false) : family == "mistral";
  const JsonValue given = json["sliding_window"];
  const Index window =
      !has_window || (given.exists() && given.is_null()) ? 0 : given.integer(1, longest_context, 4096);
  std::vector<Index> windows;
  for (const JsonValue& type : json["layer_types"].items()) {
    if (type.text() != "full_attention" && (type.text() != "sliding_attention" || window == 0))
      throw type.unsupported(
          "a layer can have full_attention, or sliding_attention if the model has a window");
    windows.push_back(type.text() == "full_attention" ? 0 : window);
  }
  if (!windows.empty() && std::ssize(windows) != layers)
    throw json["layer_types"].invalid("must have an entry for each layer");
  const Index full_layers = is_qwen ? json["max_window_layers"].integer(0, largest_width, 28) : 0;
  while (std::ssize(windows) < layers) windows.push_back(std::ssize(windows) < full_layers ? 0 : window);
  return windows;
}

double positive(const JsonValue& value, std::optional<double> by_default = {}) {
  if (value.number(by_default) <= 0) throw value.invalid("must be above 0");
  return value.number(by_default);
}

// Sets the frequencies, the gain and the context of a configuration.
class RotarySettings {
 public:
  RotarySettings(const JsonValue& json, PretrainedConfig& config)
      : json_(json),
        rope_(json[json["rope_scaling"].is_set() ? "rope_scaling" : "rope_parameters"]),
        config_(config),
        frequencies_(config.frequencies) {}

  void read() {
    for (const char* key : {"full_attention", "sliding_attention", "mrope_section"}) {
      if (rope_[key].exists()) throw rope_[key].unsupported("all layers and positions must rotate alike");
    }
    const JsonValue type = rope_[rope_["rope_type"].exists() ? "rope_type" : "type"];
    const std::string& scaling = config_.rotary_scaling = type.text("default");
    for (Index i = 0; i < config_.head_size; i += 2)
      frequencies_.push_back(std::pow(theta(), -static_cast<double>(i) / head_size()));

    const JsonValue share = setting("partial_rotary_factor");
    if (scaling != "proportional" && share.number(1) != 1)
      throw share.unsupported("all of a head must rotate");
    if (scaling == "linear") return slow_down(positive(rope_["factor"]), [](size_t) { return 1.0; });
    if (scaling == "proportional") return scale_proportionally(positive(share, 1));
    if (scaling == "llama3") return scale_as_llama3();
    if (scaling == "yarn") return scale_as_yarn();
    if (scaling == "longrope") return scale_as_longrope();
    // Dynamic scaling begins only beyond the context, where windows take over.
    if (scaling != "default" && scaling != "dynamic")
      throw type.unsupported("rotary scaling can be linear, dynamic, llama3, yarn, longrope or proportional");
  }

 private:
  JsonValue setting(const char* key) const { return rope_[key].is_null() ? json_[key] : rope_[key]; }
  double theta() const { return positive(setting("rope_theta"), 10000); }
  double head_size() const { return static_cast<double>(config_.head_size); }

  // That of pretraining. Here a value outside the rotary parameters wins.
  double original_context() const {
    constexpr const char* key = "original_max_position_embeddings";
    return static_cast<double>(
        (json_[key].is_null() ? rope_ : json_)[key].integer(2, longest_context, config_.context));
  }

  double extension() const {
    return positive(rope_["factor"], static_cast<double>(config_.context) / original_context());
  }

  // Moves frequency i towards a `factor`th of itself, by share_of(i) of the way.
  template <class Share>
  void slow_down(double factor, const Share& share_of) {
    for (size_t i = 0; i < frequencies_.size(); ++i)
      frequencies_[i] *= std::lerp(1.0, 1 / factor, std::clamp(share_of(i), 0.0, 1.0));
  }

  void scale_proportionally(double share) {
    slow_down(positive(rope_["factor"], 1), [](size_t) { return 1.0; });
    for (size_t i = 0; i < frequencies_.size(); ++i)
      frequencies_[i] *= static_cast<double>(i + 1) <= share * head_size() / 2 ? 1 : 0;
  }

  // By how often a pair turns within the original context.
  void scale_as_llama3() {
    const double few = positive(rope_["low_freq_factor"]), many = positive(rope_["high_freq_factor"]);
    if (many < few) throw rope_["high_freq_factor"].invalid("must not be below 'low_freq_factor'");
    slow_down(positive(rope_["factor"]), [&](size_t i) {
      const double turns = original_context() * frequencies_[i] / (2 * std::numbers::pi);
      return turns >= many ? 0 : (many - turns) / (many - few);
    });
  }

  // Peng et al. 2023. The ramp is linear in the index of the pair.
  void scale_as_yarn() {
    if (theta() <= 1) throw setting("rope_theta").invalid("must be above 1");
    const auto pair_that_turns = [&](const JsonValue& given, double by_default) {
      const double turns = given.is_set() ? positive(given) : by_default;
      return head_size() / 2 * std::log(original_context() / (2 * std::numbers::pi * turns)) /
             std::log(theta());
    };
    const bool rounds = rope_["truncate"].flag(true);
    const double fast = pair_that_turns(rope_["beta_fast"], 32),
                 slow = pair_that_turns(rope_["beta_slow"], 1);
    const double first = std::max(rounds ? std::floor(fast) : fast, 0.0);
    const double last = std::min(rounds ? std::ceil(slow) : slow, head_size() - 1);
    slow_down(extension(), [&](size_t i) {
      return (static_cast<double>(i) - first) / (last == first ? 0.001 : last - first);
    });

    const auto gain = [&](double slope) { return 1 + 0.1 * slope * std::log(std::max(extension(), 1.0)); };
    const JsonValue own = rope_["mscale"], all = rope_["mscale_all_dim"];
    config_.rotary_gain =
        positive(rope_["attention_factor"],
                 own.is_set() && all.is_set() ? gain(own.number()) / gain(all.number()) : gain(1));
  }

  // A text beyond the original context would change the frequencies of all its tokens, so windows take over
  // there.
  void scale_as_longrope() {
    const std::vector<JsonValue> factors = rope_["short_factor"].items();
    if (factors.size() != frequencies_.size())
      throw rope_["short_factor"].invalid("must have a number for each pair of a head's columns");
    for (size_t i = 0; i < factors.size(); ++i) frequencies_[i] /= positive(factors[i]);
    config_.rotary_gain =
        positive(rope_["attention_factor"],
                 std::sqrt(1 + std::log(std::max(extension(), 1.0)) / std::log(original_context())));
    config_.context = static_cast<Index>(original_context());
  }

  JsonValue json_, rope_;
  PretrainedConfig& config_;
  std::vector<double>& frequencies_;
};

}  // namespace

PretrainedConfig::PretrainedConfig(const std::string& path) {
  const JsonValue json = JsonValue::read(path);
  family = json["model_type"].text();
  refuse_extensions(json, family);
  const bool is_llama = family == "llama", is_qwen = family == "qwen2";

  vocabulary = json["vocab_size"].integer(2, largest_width);
  size = json["hidden_size"].integer(1, largest_width);
  hidden = json["intermediate_size"].integer(1, largest_width);
  layers = json["num_hidden_layers"].integer(1, 4096);
  heads = json["num_attention_heads"].integer(1, 4096);
  const JsonValue groups = json["num_key_value_heads"];
  key_heads = groups.integer(1, 4096, groups.exists() || is_llama ? heads : is_qwen ? 32 : 8);
  if (heads % key_heads != 0) throw groups.invalid("must divide 'num_attention_heads'");
  head_size = json["head_dim"].integer(1, largest_width, std::max<Index>(size / heads, 1));
  if (head_size % 2 != 0 || head_size > 256)
    throw json["head_dim"].unsupported(
        fmt::format("a head's size must be even and at most 256, not {}", head_size));

  norm_epsilon = positive(json["rms_norm_eps"], 1e-6);
  is_tied = json["tie_word_embeddings"].flag(false);
  has_attention_output_bias = is_llama && json["attention_bias"].flag(false);
  has_qkv_bias = is_qwen || has_attention_output_bias;
  has_mlp_bias = is_llama && json["mlp_bias"].flag(false);

  // A model without a start token has seen each text follow the end of another.
  const JsonValue start = json["bos_token_id"], end = json["eos_token_id"];
  const std::optional<Index> usual_end = end.exists() || is_qwen ? std::nullopt : std::optional<Index>(2);
  for (const JsonValue& each : end.is_list() && end.is_set() ? end.items() : std::vector{end})
    ends.push_back(static_cast<Id>(each.integer(0, vocabulary - 1, usual_end)));
  bos = static_cast<Id>(start.integer(0, vocabulary - 1, start.exists() || is_qwen ? ends.front() : 1));

  context = json["max_position_embeddings"].integer(2, longest_context,
                                                    is_llama  ? 2048
                                                    : is_qwen ? 32768
                                                              : 131072);
  windows = read_windows(json, family, layers);
  RotarySettings(json, *this).read();
}

}  // namespace weft
