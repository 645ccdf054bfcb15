// Reads all the sources of a batch, side by side, into a memory for attention and a start for the decoder.
#pragma once

#include "compute/attention.h"
#include "recurrent/combiner.h"
#include "recurrent/stack.h"

namespace weft {

struct MemoryGradients {
  Matrix dvalues, dkeys;
};

class Encoder {
 public:
  explicit Encoder(const RecurrentWeights& network);

  // Returns where the memory will be, until the next pass.
  SourceMemory begin(const SourceBatch& batch, Precision precision);
  void forward(const Pass& pass, StatesOfLayers start);

  // Clears all that the way back adds to. Without attention, the matrices that it returns are empty.
  MemoryGradients begin_backward(ParameterValues& d);

  // Sets the gradients of everything in the encoders and combiners, and of the keys' weights. It calls
  // find_dmemory beside the combiners' way back.
  void backward(StatesOfLayers dstart, const GoOn& find_dmemory, ParameterValues& d);

 private:
  const RecurrentWeights& network_;
  const SourceBatch* batch_ = nullptr;
  std::vector<StackRun> stacks_;
  std::vector<Combiner> combiners_;
  Scratch value_room_, key_room_, final_room_, dvalue_room_, dkey_room_, dfinal_room_;
  std::vector<Twin> key_twins_;
  std::vector<ConstMatrix> key_weights_;
  Matrix values_, keys_;
  StatesOfLayers start_, finals_;  // in the second, each h and c has the sources side by side
  MemoryGradients dmemory_;
};

}  // namespace weft
