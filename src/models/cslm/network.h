// The forward and backward passes of a continuous-space language model, and their workspace.
#pragma once

#include <optional>

#include "models/cslm/model.h"

namespace weft {

// A tied class softmax teaches an embedding only how a word differs from the rest of its class. So in
// training, a word w of class k can have the input E_w + C_k, where C is the weight of the softmax over
// classes. A softmax within a class ignores a vector that all its words share, so that sum is the embedding
// of an equal, plain model.
class ClassInputs {
 public:
  explicit ClassInputs(const CslmModel& model);

  // The sums of all words. Valid until the next call.
  ConstMatrix forward(const ParameterValues& w);

  // Adds to dC, once dE is complete. The output layer's part of dE sums to zero in each class.
  void backward(ParameterValues& d) const;

  // Replaces E by the sums.
  void fold(ParameterValues& w) { cast(forward(w), w[model_.embedding]); }

 private:
  const CslmModel& model_;
  Buffer<Id> class_of_word_;  // no_word for <s>
  Scratch sums_;
};

// A context is `order - 1` ids, oldest first, with no_word before the start of the line.
class Network {
 public:
  // A rank that trains on only some rows of each batch gives the first of them.
  explicit Network(const CslmModel& model, const OutputTraining& training = {}, Index first_row = 0);

  // The input of the output layer, for scoring: no dropout, and all in fp32. Valid until the next pass.
  ConstMatrix encode(Ids contexts);

  OutputLayer& output() { return *output_; }

  // From now on train() uses them. encode() does not, so it needs folded weights.
  ClassInputs& add_class_inputs() { return class_inputs_.emplace(model_); }

  // Overwrites the losses, and every gradient of their sum. `dtype` is that of the matmul operands, in each
  // layer that supports it.
  void train(Ids contexts, Ids targets, double dropout, StepView state, DeviceSpan<TokenLoss> losses,
             ParameterValues& d, DType dtype = training_dtype());

 private:
  // For levels, see CslmModel::columns.
  DType dtype_of(size_t level) const;
  AnyMatrix x(size_t level) { return activations_[level](rows_, model_.columns(level), dtype_of(level)); }
  Matrix dx(size_t level) { return gradients_[level](rows_, model_.columns(level)); }

  const CslmModel& model_;
  std::unique_ptr<OutputLayer> output_;
  std::optional<ClassInputs> class_inputs_;
  std::vector<Scratch> activations_, gradients_;
  Index first_row_, rows_ = 0;
  DType dtype_ = DType::fp32;  // of the pass under way
};

}  // namespace weft
