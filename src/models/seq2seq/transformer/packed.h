// A Transformer's weights, packed for inference: those of our own models, or of a pretrained language model.
// weights.h has the equations. Nothing changes them, so any number of threads may share them.
#pragma once

#include <optional>

#include "backend/packed_weight.h"

namespace weft {

struct TransformerWeights;

struct TransformerConfig {
  Id words = 0;                // that the output layer predicts
  Index size = 0, hidden = 0;  // multiples of 8
  int layers = 0;
  int heads = 0, key_heads = 0;  // the second divides the first
  int head_size = 0;             // a multiple of 16, up to MultiHeadAttention::largest_head
  Real epsilon = 0;              // of RMSNorm
  Real embedding_scale = 1;

  std::vector<float> inverse_frequencies{};  // of the rotary positions; half as many as a head has values
  float attention_factor = 1;                // on their cosines and sines

  // For each layer, how many tokens a token sees, itself included; 0 for all. Empty if that holds for all.
  std::vector<Index> windows{};

  Index context = 0;  // the most tokens that the model reads at once
  Id bos = no_word;   // of a pretrained model; see PackedTransformer::exact_bos

  Index query_width() const { return Index{heads} * head_size; }
  Index key_width() const { return Index{key_heads} * head_size; }
  Index window(size_t layer) const { return windows.empty() ? 0 : windows[layer]; }
};

// Where a language model's weights come from. A weight is [outputs, inputs]; a gain or a bias is row 0.
struct TransformerRows {
  using ReadRow = PackedWeight::ReadRow;

  struct Projection {
    ReadRow weight{}, bias{};  // the bias may be null
  };

  struct Block {
    ReadRow attention_norm{}, feed_forward_norm{};
    Projection query{}, key{}, value{}, out{}, gate{}, up{}, down{};
  };

  ReadRow embedding{};  // is kept, and called for each token that is read
  std::vector<Block> blocks{};
  ReadRow final_norm{};
  ReadRow output{};  // null if it is tied to the embedding
};

struct PackedTransformer {
  struct Projection {
    PackedWeight weight;
    Buffer<Real> bias{};  // may be empty
  };

  struct CrossAttention {
    Buffer<Real> norm;
    Projection q, kv, out;
  };

  struct Block {
    Buffer<Real> attention_norm, feed_forward_norm;
    Projection qkv, out, up, down;  // up has the gates and then the values
    std::optional<CrossAttention> cross{};
  };

  struct Stack {
    std::vector<Block> blocks{};
    Buffer<Real> final_norm{};
  };

  PackedTransformer(TransformerConfig model_config, const TransformerRows& rows, ComputeType type);

  // Refers to the embeddings of `weights`, which must outlive it.
  PackedTransformer(const TransformerWeights& weights, Index context, ComputeType type);

  // The device memory that a language model needs: its weights, and what one batch takes.
  static double bytes(const TransformerConfig& config, ComputeType type);

  // How many tokens go through the layers at once: few enough for a CPU's cache, or enough to fill a GPU.
  static Index batch_rows() { return device_is_host() ? 576 : 8192; }

  int sources() const { return static_cast<int>(first_rows.size()) - 1; }

  TransformerConfig config;
  DType dtype;  // of the activations that are multiplied, and of keys and values
  PackedWeight output;
  Stack encoder, decoder;

  // The embeddings are on the device, or else are read on demand. The sources' and then the target's words
  // begin at `first_rows`.
  ConstMatrix embeddings;
  PackedWeight::ReadRow read_embedding;
  std::vector<Id> first_rows;

  // A pretrained model has huge activations at BOS, and all tokens attend to it, so most of int8's error
  // would come from there. In int8 these are BOS's keys and values in each layer, and then its output, from
  // the weights as they were read.
  std::vector<Buffer<Real>> exact_bos;
};

}  // namespace weft
