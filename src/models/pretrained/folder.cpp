// Finds the files of a Hugging Face folder, and holds them to its configuration.
#include "models/pretrained/folder.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "io/json.h"

namespace weft {
namespace {

bool has_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(
      std::filesystem::symlink_status(path, ignored));  // a broken link fails later
}

std::string without_last_slash(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

std::string config_in(const std::string& folder) {
  if (has_file(folder + "/adapter_config.json"))
    throw Error(
        "{}: weft does not implement adapters such as LoRA; merge that of adapter_config.json into its model "
        "with peft, and save the result in a new folder",
        input_name(folder));
  if (has_file(folder + "/config.json")) return folder + "/config.json";
  throw Error("{}: this is a folder without config.json; name a model's file, or {}", input_name(folder),
              has_file(folder + "/snapshots") ? "a folder under its snapshots" : "a Hugging Face folder");
}

std::map<std::string, Shape> expected_shapes(const PretrainedConfig& config) {
  std::map<std::string, Shape> shapes = {{"embed_tokens.weight", {config.vocabulary, config.size}},
                                         {"lm_head.weight", {config.vocabulary, config.size}},
                                         {"norm.weight", {config.size}}};
  const Index queries = config.heads * config.head_size, keys = config.key_heads * config.head_size;
  for (Index layer = 0; layer < config.layers; ++layer) {
    const auto add = [&](const char* name, const Shape& shape, bool has_bias) {
      shapes[fmt::format("layers.{}.{}.weight", layer, name)] = shape;
      if (has_bias) shapes[fmt::format("layers.{}.{}.bias", layer, name)] = {shape.front()};
    };
    add("input_layernorm", {config.size}, false);
    add("self_attn.q_proj", {queries, config.size}, config.has_qkv_bias);
    add("self_attn.k_proj", {keys, config.size}, config.has_qkv_bias);
    add("self_attn.v_proj", {keys, config.size}, config.has_qkv_bias);
    add("self_attn.o_proj", {config.size, queries}, config.has_attention_output_bias);
    add("post_attention_layernorm", {config.size}, false);
    add("mlp.gate_proj", {config.hidden, config.size}, config.has_mlp_bias);
    add("mlp.up_proj", {config.hidden, config.size}, config.has_mlp_bias);
    add("mlp.down_proj", {config.size, config.hidden}, config.has_mlp_bias);
  }
  return shapes;
}

bool is_all_zeros(const MappedTensor& tensor) {
  return tensor.bytes.find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return path != "-" && std::filesystem::is_directory(path, ignored);
}

PretrainedFolder::PretrainedFolder(const std::string& path)
    : path_(without_last_slash(path)), name_(input_name(path_)), config_(config_in(path_)) {}

void PretrainedFolder::map_tensors() {
  map_shards();
  check_tensors();
}

void PretrainedFolder::map_shards() {
  std::set<std::string> shards = {"model.safetensors"};
  if (const std::string index = file("model.safetensors.index.json"); !has_file(file("model.safetensors"))) {
    if (!has_file(index)) {
      const bool is_pickle =
          has_file(file("pytorch_model.bin")) || has_file(file("pytorch_model.bin.index.json"));
      throw Error(
          "{}: there is no model.safetensors{}", name_,
          is_pickle
              ? ", and weft opens no pickle such as pytorch_model.bin; save the model again with transformers"
              : " or model.safetensors.index.json; download the weights too");
    }
    shards.clear();
    for (const JsonValue& shard : JsonValue::read(index)["weight_map"].items()) {
      if (shard.text().find('/') != std::string_view::npos)
        throw shard.invalid("must be in a file of this folder");
      shards.emplace(shard.text());
    }
  }
  for (const std::string& shard : shards) {
    for (auto& [name, tensor] : map_safetensors(file(shard))) {
      if (name.ends_with("rotary_emb.inv_freq")) continue;  // older files repeat what the configuration says
      if (!tensors_.emplace(name.starts_with("model.") ? name.substr(6) : name, std::move(tensor)).second)
        throw damaged_model(name_, fmt::format("it has the tensor {} twice", quote(name)));
    }
  }
}

// A file with both matrices is untied, whatever the configuration says, as in transformers.
void PretrainedFolder::check_tensors() {
  const std::string input = "embed_tokens.weight", output = "lm_head.weight";
  if (config_.is_tied && tensors_.contains(input) != tensors_.contains(output)) {
    const MappedTensor shared = tensors_.at(tensors_.contains(input) ? input : output);
    tensors_[input] = tensors_[output] = shared;
  } else {
    config_.is_tied = false;
  }
  const std::map<std::string, Shape> expected = expected_shapes(config_);
  for (const auto& [name, tensor] : tensors_) {
    if (!expected.contains(name))
      throw Error(
          "{}: weft does not implement the tensor {}, which config.json does not call for; check that the "
          "two belong together",
          name_, quote(name));
    if (!tensor.is_float())
      throw Error(
          "{}: weft does not implement the type {} of the tensor {}; give the model in fp32, fp16 or bf16",
          name_, quote(tensor.type), quote(name));
    if (tensor.shape != expected.at(name))
      throw Error(
          "{}: the tensor {} is [{}], but config.json calls for [{}]; check that the two belong together",
          name_, quote(name), join_list(tensor.shape, ", "), join_list(expected.at(name), ", "));
    // safetensors has no checksum, and downloaders give a file its full size first. No model has such a gain.
    if (name.ends_with("norm.weight") && is_all_zeros(tensor))
      throw damaged_model(name_, fmt::format("{} is all zeros, as in an unfinished download", quote(name)));
  }
  for (const auto& [name, shape] : expected) {
    if (!tensors_.contains(name))
      throw Error(
          "{}: the weights lack the tensor {}, which config.json calls for; check that the two belong "
          "together",
          name_, quote(name));
  }
}

const MappedTensor* PretrainedFolder::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

std::unique_ptr<ModelTokenizer> PretrainedFolder::read_tokenizer() const {
  if (has_file(file("tokenizer.json"))) return read_tokenizer_json(file("tokenizer.json"));
  if (!has_file(file("tokenizer.model")))
    throw Error(
        "{}: there is no tokenizer.json or tokenizer.model; save the tokenizer there with transformers",
        name_);

  // SentencePiece knows nothing of what transformers keeps beside its file.
  const auto read_if_there = [&](const char* name) {
    return has_file(file(name)) ? JsonValue::read(file(name)) : JsonValue::parse("{}", name);
  };
  const JsonValue settings = read_if_there("tokenizer_config.json"), added = settings["added_tokens_decoder"];
  std::unique_ptr<ModelTokenizer> tokenizer =
      read_sentencepiece(file("tokenizer.model"), settings["add_prefix_space"].flag(true));
  const auto require_piece = [&](const JsonValue& source, std::string_view token) {
    if (std::ranges::count(tokenizer->tokens(), token) == 0)
      throw source.unsupported(
          "a token that is added to tokenizer.model needs tokenizer.json, which transformers can save");
  };
  for (const JsonValue& token : added.items()) {
    if (!token["special"].flag(false)) require_piece(token["content"], token["content"].text());
  }
  if (added.exists()) return tokenizer;
  for (const JsonValue& token : read_if_there("added_tokens.json").items()) require_piece(token, token.key());
  return tokenizer;
}

Properties PretrainedFolder::describe() const {
  Index weights = config_.is_tied ? -config_.vocabulary * config_.size : 0;
  std::set<std::string> types;
  for (const auto& [name, tensor] : tensors_) {
    weights += count_of(tensor.shape).value();
    types.insert(tensor.type);
  }
  const auto show = [](Index value) { return std::to_string(value); };
  const Index window = std::ranges::max(config_.windows);
  return {{"kind", "pretrained model"},
          {"family", config_.family},
          {"weights", show(weights)},
          {"stored as", join_list(types)},
          {"vocabulary", show(config_.vocabulary)},
          {"size", show(config_.size)},
          {"hidden", show(config_.hidden)},
          {"layers", show(config_.layers)},
          {"heads", fmt::format("{} of size {}, with {} for keys and values", config_.heads,
                                config_.head_size, config_.key_heads)},
          {"tied", config_.is_tied ? "true" : "false"},
          {"context", show(config_.context)},
          {"sliding window", window > 0 ? show(window) : "none"},
          {"rotary scaling", config_.rotary_scaling},
          {"start token", show(config_.bos)},
          {"end token", show(config_.ends.front())}};
}

}  // namespace weft
