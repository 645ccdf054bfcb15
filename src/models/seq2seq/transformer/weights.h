// The parameters of a Transformer encoder-decoder, with their names in a model file. A stack computes
//   x  = sqrt(size) embedding[word]
//   x += out attention(rotate(q), rotate(k), v)    with [q k v] = qkv norm(x); causal in the decoder
//   x += cross_out attention(q, k, v)              with q = cross_q norm(x) and [k v] = cross_kv memory
//   x += down (silu(gate) value)                   with [gate value] = up norm(x)
// for each layer, and then norm(x). One encoder reads each source by itself, from position 0, and the memory
// is its output for all of them. The logits are the decoder's output times the target's embedding.
#pragma once

#include "models/seq2seq/network.h"

namespace weft {

// A weight is [outputs, inputs]. Only the layers of a decoder with sources have the cross-attention.
struct TransformerLayer {
  Parameter attention_norm, qkv, out;
  Parameter cross_norm, cross_q, cross_kv, cross_out;
  Parameter feed_forward_norm, up, down;
};

struct TransformerStack {
  std::vector<TransformerLayer> layers;
  Parameter final_norm;
  Parameter norms;  // all the gains, as one row
};

struct TransformerWeights final : NetworkWeights {
  static constexpr Real norm_epsilon = 1e-6F;
  static std::vector<float> inverse_frequencies();  // of the rotary positions

  // `words` has the vocabulary size of each source and then the target's, or only one if all sides share an
  // embedding. The values are not yet allocated.
  TransformerWeights(const NetworkShape& network_shape, const std::vector<Id>& words);

  // Gains are 1. Embeddings have the variance 1 / size, and weights are uniform in +-1 / sqrt(inputs), unless
  // a range above 0 replaces both.
  void initialize(double range, std::uint64_t key);

  Parameter embedding(int side) const override { return tables_[std::min<size_t>(side, tables_.size() - 1)]; }

  // Where a side's words begin in `embeddings`.
  Id first_row(int side) const { return static_cast<Id>(embedding(side).offset / shape.size); }

  TransformerStack encoder, decoder;  // the first has no layers if there is no source

  // Neighbouring entries of the layout, each as one matrix: the embeddings, which come first, and the
  // cross_kv of all layers, so that one matmul projects the memory.
  Parameter embeddings, cross_kv;

 private:
  std::vector<Parameter> tables_;
};

}  // namespace weft
