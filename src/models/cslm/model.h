// A continuous-space language model (Bengio et al. 2003; Schwenk 2007): its architecture and its weights.
#pragma once

#include <algorithm>

#include "analog/settings.h"
#include "nn/embedding.h"
#include "nn/output_layer.h"

namespace weft {

struct Architecture {
  static constexpr Index max_size = Index{1} << 22;
  static constexpr int max_order = 256;

  int order = 7;
  Index size = 256;  // of an embedding
  std::vector<Index> hidden = {1024};
  std::vector<Activation> activations = {Activation::relu};  // one for all the hidden layers, or one for each
  bool tie = true;
  OutputKind output = OutputKind::classes;
  Index shortlist = 0;  // if not 0, the max words that the network predicts

  int width() const { return order - 1; }  // of a context
  Activation activation(size_t layer) const { return activations[activations.size() == 1 ? 0 : layer]; }
  bool has_enough_activations() const {
    return activations.size() == 1 || activations.size() == hidden.size();
  }

  // Sets one member from the text of its option, or throws a UsageError that says what was expected.
  void set(const std::string& option, const std::string& text);

  // Each member under the name of its option; the shortlist only if there is one.
  Metadata options() const;
};

Architecture architecture_of(const ModelFile& file);

// The embeddings of the last order - 1 words are concatenated, and feed the dense layers and the output
// layer.
struct CslmModel {
  static constexpr const char* kind = "cslm";

  // With random weights; see init_uniform.
  CslmModel(Architecture shape, ModelVocabulary words, double init_range, std::uint64_t key);
  explicit CslmModel(const ModelFile& file);

  // A shortlist is the first class of the vocabulary. One more output stands for all the other words.
  Id shortlist_size() const { return architecture.shortlist > 0 ? vocab.class_starts[1] : vocab.start; }
  Id output_of(Id word) const { return std::min(word, shortlist_size()); }

  // Level 0 is the concatenated embeddings, and level i + 1 the output of layer i.
  Index columns(size_t level) const {
    return level > 0 ? layers[level - 1].outputs() : architecture.width() * architecture.size;
  }

  // For scoring, once the weights no longer change; see ParameterValues::pack. Crossbars stay as they are.
  // Each scorer keeps up to this many values of the words' products with the first layer.
  void pack(ComputeType type, Index max_premultiplied = Index{1} << 24);

  // All of the file but the weights and the options of training.
  ModelFile describe() const;

  Architecture architecture;
  ModelVocabulary vocab;
  Layout layout;
  Parameter embedding;
  std::vector<Dense> layers;  // the hidden layers and, if tied, a linear one down to the embedding size
  OutputParameters output;
  std::optional<AnalogSettings> analog;
  ParameterValues weights;

  // If pack() has chosen to premultiply: the first layer's block for each position, and the words to keep.
  std::vector<PackedWeight> of_positions;
  Index premultiplied_words = 0;

 private:
  CslmModel(Architecture shape, ModelVocabulary words);
  std::vector<Dense> declare_layers();
  void use_crossbars();
};

// The tensors that the settings put on devices: that of each dense layer in order, and perhaps the output
// layer's. Throws a UsageError if the network does not suit the settings.
Names analog_weights(const Architecture& architecture, const AnalogSettings& settings);

// A copy of the model under these settings; see move_to_devices. Logs what share of the weights is analog.
CslmModel on_devices(const CslmModel& model, const AnalogSettings& settings);

}  // namespace weft
