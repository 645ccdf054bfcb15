// A whole pass of training through an LSTM encoder-decoder, and the room that it needs.
#pragma once

#include "recurrent/decoder.h"

namespace weft {

class RecurrentNetwork {
 public:
  explicit RecurrentNetwork(const RecurrentWeights& network, const OutputTraining& training = {})
      : network_(network),
        encoder_(network),
        decoder_(network),
        output_(make_output_layer(network.output, training)) {}

  // Without sources, a pass starts from what the caller has left in decoder().start().
  Decoder& decoder() { return decoder_; }

  // Sets every gradient of the sum of the losses, and returns an outcome for each row of the targets.
  DeviceSpan<const Outcome> train(const SourceBatch& sources, const TargetBatch& targets, double dropout,
                                  StepView state, ParameterValues& d);

 private:
  const RecurrentWeights& network_;
  Encoder encoder_;
  Decoder decoder_;
  std::unique_ptr<OutputLayer> output_;
  Scratch dout_room_;
  Room<Outcome> outcome_room_;
};

}  // namespace weft
