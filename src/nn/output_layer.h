// Output layers: from a hidden state h to the probability of each word, by a full softmax, a class softmax or
// NCE. All have the logits z_w = O_w . h + b_w.
#pragma once

#include <memory>

#include "backend/random.h"
#include "backend/softmax.h"
#include "base/strings.h"
#include "nn/linear.h"

namespace weft {

enum class OutputKind { classes, full, nce };
inline Names names_of(OutputKind) { return {"class", "full", "nce"}; }

// The weights of an output layer, which the OutputLayers of all threads share.
struct OutputParameters {
  // `class_starts` has the first word of each class and then the number of words; without classes it is
  // {0, words}. A tied embedding's first rows serve as O.
  OutputParameters(Layout& layout, OutputKind output_kind, Index inputs, std::vector<Id> class_starts,
                   std::optional<Parameter> tied_embedding);

  // Sets the biases so that the layer predicts the unigram distribution.
  void init_biases(std::span<const Index> counts, ParameterValues& weights) const;

  // See ParameterValues::pack.
  void pack(ParameterValues& weights, ComputeType type) const;

  Id words() const { return starts.back(); }
  Id classes() const { return static_cast<Id>(starts.size() - 1); }

  OutputKind kind;
  std::vector<Id> starts;
  Parameter weight, bias, class_weight, class_bias;
  std::shared_ptr<Projection> projection;  // by `weight`, for a full softmax
};

// What only training needs to know.
struct OutputTraining {
  double self_normalization = 0;  // a full softmax adds this times (ln Z)^2 to the loss, so z nears ln P
  int noise_words = 100;          // of NCE, which draws them by these counts
  std::vector<double> counts{};
  double smoothing = 0;  // label smoothing, for a full softmax
};

// How many rows of a batch share their noise words in NCE: a power of two.
int rows_of_noise_group(Index batch, Index noise_words);

// The arithmetic of an output layer, with its workspace. A target of no_word marks a padding row.
class OutputLayer {
 public:
  explicit OutputLayer(const OutputParameters& parameters)
      : p_(parameters), starts_(parameters.starts, "the classes") {}
  virtual ~OutputLayer() = default;

  // Each loss is -ln P of its target.
  virtual void score(const ParameterValues& w, ConstMatrix h, Ids targets, DeviceSpan<TokenLoss> losses) = 0;

  // ln P of every word, [batch, words]. Valid until the next call.
  virtual ConstMatrix all_log_probabilities(const ParameterValues& w, ConstMatrix h) = 0;

  // z of each target. Valid until the next call.
  Vector target_logits(const ParameterValues& w, ConstMatrix h, Ids targets);

  // As in Projection. Only a full softmax multiplies by all of O in training, so the others take fp32.
  DType input_dtype(DType wanted) const {
    return p_.kind == OutputKind::full ? p_.projection->input_dtype(wanted) : DType::fp32;
  }
  void cast_weight(const ParameterValues& w, DType dtype) { p_.projection->cast_weight(w, dtype); }

  // Forward and backward: sets the losses and dh. This layer's gradients in d are set once the caller
  // has joined the streams.
  virtual void train(const ParameterValues& w, ConstAnyMatrix h, Ids targets, StepView state,
                     DeviceSpan<TokenLoss> losses, Matrix dh, ParameterValues& d) = 0;

  // For NCE in a rank that has only some groups of the batch: their size, and which ones its rows are.
  virtual void set_noise_groups(int /*rows*/, Ids /*groups*/) {}

 protected:
  const OutputParameters& p_;
  Buffer<Id> starts_;

 private:
  Scratch target_rows_, target_logits_;
};

std::unique_ptr<OutputLayer> make_output_layer(const OutputParameters& parameters,
                                               const OutputTraining& training = {});

}  // namespace weft
