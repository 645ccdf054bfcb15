// The decoder, from the words that it reads to the input of the output layer. Training takes all the steps of
// a batch in one pass; a search takes passes of one step.
#pragma once

#include "recurrent/attention_layer.h"

namespace weft {

class Decoder {
 public:
  explicit Decoder(const RecurrentWeights& network)
      : network_(network), stack_(network.decoder, network.values), attention_(network) {}

  // Where the next pass starts, for the caller to fill. It keeps its values while `lines` stays the same.
  StatesOfLayers start(Index lines);

  // The next pass goes on from these rows of the last one, and is fed their output.
  void go_on_from(Ids rows);

  // The two halves of a pass. The first needs neither the start's values nor the memory's.
  void begin(const PackedLines& lines, const SourceMemory& memory, const Pass& pass);
  ConstMatrix forward();

  // Returns where the gradient of the start will be.
  StatesOfLayers begin_backward(Matrix dout);

  // Calls go_on once the start has its gradient, and sets all of its own but that of the table. Uses dout up.
  void backward(ParameterValues& d, const GoOn& go_on);
  void add_table_gradient(ParameterValues& d) const { stack_.add_table_gradient(d); }

  const AttentionLayer& attention() const { return attention_; }

 private:
  void forward_with_feeding();
  void backward_with_feeding();
  void set_gradients_with_feeding(ParameterValues& d);

  // The output of the step before t, or its gradient, for the lines that go on.
  Matrix before(Index t, Matrix all) const {
    return all.rows(packing_->step(t - 1).first, packing_->step(t).count);
  }

  const RecurrentWeights& network_;
  const Packing* packing_ = nullptr;
  StackRun stack_;
  AttentionLayer attention_;
  Scratch start_room_, fed_room_, out_room_, dstart_room_;
  Twin feed_twin_;
  ConstMatrix feed_;
  StatesOfLayers start_;
  Matrix fed_, out_, dout_;  // the first is empty at the start of a line
  ConstMatrix out_mask_;
};

}  // namespace weft
