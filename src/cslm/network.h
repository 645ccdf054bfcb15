// The passes through a continuous-space language model, and the room that they need.
#pragma once

#include "cslm/model.h"

namespace weft {

// A context is `order - 1` ids, oldest first, with no_word before the start of the line.
class Network {
 public:
  // A rank that trains on only some rows of each batch gives the first of them.
  explicit Network(const CslmModel& model, const OutputTraining& training = {}, Index first_row = 0);

  // The input of the output layer, for scoring: no dropout, and exact products. Valid until the next pass.
  ConstMatrix encode(Ids contexts) { return forward(contexts, 0, {}, Precision::exact); }

  OutputLayer& output() { return *output_; }

  // Makes training faster on a card. Call it before each pass of training, or before none.
  void round_weights();

  // Sets the outcomes, and every gradient of the sum of their losses.
  void train(Ids contexts, Ids targets, double dropout, StepView state, DeviceSpan<Outcome> outcomes,
             ParameterValues& d);

 private:
  ConstMatrix forward(Ids contexts, double dropout, StepView state, Precision precision);
  void backward(size_t level, double dropout, StepView state, ParameterValues& d);

  // Level 0 is the word vectors side by side, and level i + 1 the output of layer i.
  Index columns(size_t level) const;
  Matrix x(size_t level) { return values_[level](rows_, columns(level), precision_); }
  Matrix dx(size_t level) { return gradients_[level](rows_, columns(level), precision_); }

  const CslmModel& model_;
  std::unique_ptr<OutputLayer> output_;
  std::vector<Scratch> values_, gradients_;
  Index first_row_, rows_ = 0;
  Precision precision_ = Precision::exact;
};

}  // namespace weft
