// What the LSTM and the Transformer have in common: the hyperparameters, and weights with an embedding for
// each side.
#pragma once

#include "nn/output_layer.h"

namespace weft {

enum class NetworkKind { lstm, transformer };
inline Names names_of(NetworkKind) { return {"lstm", "transformer"}; }

enum class EncoderKind { bi, reverse };
inline Names names_of(EncoderKind) { return {"bi", "reverse"}; }

enum class CombinerKind { basic, child_sum, copy };
inline Names names_of(CombinerKind) { return {"basic", "child-sum", "copy"}; }

enum class AttentionKind { global, local, none };
inline Names names_of(AttentionKind) { return {"global", "local", "none"}; }

struct NetworkShape {
  static constexpr int largest_size = 1 << 16, most_layers = 32, most_sources = 32, widest_window = 1 << 20;
  static constexpr int head_size = 64;  // of a Transformer's attention

  NetworkKind architecture = NetworkKind::lstm;
  int sources = 0;  // with none it is a language model
  int size = 512;   // of the embeddings and of every hidden state
  int layers = 2;
  int hidden = 1536;  // of a Transformer's feed-forward layers

  // Only an LSTM has other values than these.
  EncoderKind encoder = EncoderKind::bi;
  CombinerKind combiner = CombinerKind::basic;
  AttentionKind attention = AttentionKind::global;
  int window = 10;
  bool feed = true, tie = true;
  OutputKind output = OutputKind::full;

  bool is_transformer() const { return architecture == NetworkKind::transformer; }
  bool attends() const { return sources > 0 && attention != AttentionKind::none; }
  bool feeds() const { return attends() && feed; }

  // Throws a UsageError if no such network can be built.
  void check() const;

  // Each member that the architecture has, under the name of its option.
  Metadata options() const;
};

NetworkShape network_shape_of(const ModelFile& file);

// The name of a side in a model file: "source1", "source2", ... and, after the last source, "target".
std::string side_name(int side, int sources);

// The base of RecurrentWeights and TransformerWeights. Not movable, since layers refer to it.
struct NetworkWeights {
  explicit NetworkWeights(const NetworkShape& network_shape) : shape(network_shape) {}
  NetworkWeights(const NetworkWeights&) = delete;
  NetworkWeights& operator=(const NetworkWeights&) = delete;
  virtual ~NetworkWeights() = default;

  virtual Parameter embedding(int side) const = 0;

  // How many the output layer predicts: all of the target's but <s>, which is the last.
  Id output_words() const { return static_cast<Id>(embedding(shape.sources).rows - 1); }

  NetworkShape shape;
  Layout layout;
  ParameterValues values;
};

}  // namespace weft
