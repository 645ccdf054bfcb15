// A Hugging Face folder of the Llama, Mistral or Qwen2 family: its configuration, tokenizer and tensors.
// Only JSON, safetensors and SentencePiece files are read, so nothing in a folder is ever run.
#pragma once

#include "io/mapped_tensors.h"
#include "text/model_tokenizer.h"

namespace weft {

// What config.json says, with the defaults of each family.
struct PretrainedConfig {
  // Throws, by name, for a setting that is not implemented.
  explicit PretrainedConfig(const std::string& path);

  std::string family;
  Index vocabulary, size, hidden, layers, heads, key_heads, head_size;
  double norm_epsilon;
  bool is_tied, has_qkv_bias, has_attention_output_bias, has_mlp_bias;
  Id bos;
  std::vector<Id> ends;  // the first is that of plain text, and any others are those of a chat's turns

  // The most positions at which the rotary frequencies hold.
  Index context;

  // For each layer, how many of the last tokens a token sees, itself included; 0 for all.
  std::vector<Index> windows;

  std::string rotary_scaling;
  std::vector<double> frequencies;  // in radians a position, for each pair of a head's columns
  double rotary_gain = 1;           // a factor on the cosines and sines
};

class PretrainedFolder {
 public:
  // Reads only the configuration.
  explicit PretrainedFolder(const std::string& path);

  const std::string& name() const { return name_; }
  const PretrainedConfig& config() const { return config_; }

  // Checks that they are exactly those of the configuration, and reads no values but the norms' gains.
  void map_tensors();

  // By a name such as "layers.0.mlp.up_proj.weight"; null for a bias that the model lacks. A tied model has
  // both "embed_tokens.weight" and "lm_head.weight".
  const MappedTensor* tensor(const std::string& name) const;

  std::unique_ptr<ModelTokenizer> read_tokenizer() const;

  // After map_tensors.
  Properties describe() const;

 private:
  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }
  void map_shards();
  void check_tensors();

  std::string path_, name_;
  PretrainedConfig config_;
  MappedTensors tensors_;
};

bool is_folder(const std::string& path);

}  // namespace weft
