// A back-off model in a form that can be changed: interpolated with others, restricted to a vocabulary,
// pruned, or cut to a lower order. Each change leaves it normalised.
#pragma once

#include "models/ngram/arpa.h"

namespace weft {

// The n-grams of one length, as in NgramLevel, but with plain probabilities and back-off weights.
struct EditableLevel {
  Node size() const { return static_cast<Node>(words.size()); }
  Node contexts() const { return static_cast<Node>(starts.size()) - 1; }
  NgramLevel view() const { return {starts, words, {}, {}}; }

  std::vector<Node> starts = {0};
  std::vector<Id> words{};
  std::vector<Node> suffixes{};  // each n-gram without its first word, in the level before
  std::vector<double> probabilities{}, backoffs{};
};

// Every n-gram has its suffix as well as its context, as KenLM's hash tables expect.
struct EditableModel {
  EditableModel() = default;

  // Adds missing suffixes, which changes no score. A quantised model is normalised again.
  explicit EditableModel(const BackoffModel& model);

  BackoffModel to_backoff_model() &&;

  int order() const { return static_cast<int>(levels.size()) - 1; }

  // Appends a level that has its starts and words, and finds its suffixes.
  EditableLevel& add_level(EditableLevel level);

  // Sets the back-off weights of the contexts of the n-grams of this length, so that each distribution sums
  // to 1. Where no weight can do that, scales the probabilities. Shorter n-grams must be normalised already.
  void normalize(int length);

  WordTable words;
  Index unknown_types = 1;

  // By length. The first has only the empty context. Nothing predicts <s>, so its probability is 0.
  std::vector<EditableLevel> levels = {{{0, 1}, {no_word}, {no_node}, {1.0}, {1.0}}};
};

// As write_arpa, but the rounded values of a quantised model are normalised first.
void export_arpa(const BackoffModel& model, OutputFile& out);

// Static linear interpolation: each n-gram of any model gets the weighted sum of the models' probabilities.
// A model gives 0 to a word that only others know, and reads it as <unk> in a context.
EditableModel interpolate_models(std::span<const EditableModel> models, std::span<const double> weights);

// Other words, special tokens aside, become <unk> and add their probability to it.
EditableModel restrict_vocabulary(const EditableModel& model, const WordTable& kept);

struct PruningLimits {
  int order = max_ngram_order;
  double threshold = 0;  // an n-gram stays if losing it would raise the perplexity by this share
  Index ngrams = std::numeric_limits<Index>::max();  // of all orders; no unigram is dropped
};

// Relative-entropy pruning (Stolcke 1998). The remaining probabilities are then fitted to the whole model.
EditableModel prune_model(EditableModel model, const PruningLimits& limits);

}  // namespace weft
