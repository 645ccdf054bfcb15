// Encodes each source with its own stack, concurrently. The top outputs are the memory for attention, and the
// final states go through the combiners (combiner.h) to become the decoder's initial state.
#pragma once

#include "backend/attention.h"
#include "models/seq2seq/lstm/combiner.h"

namespace weft {

// The memory lies in these, so that it can outlive a pass.
struct MemoryBuffers {
  Scratch values, keys;
};

struct MemoryGradients {
  Matrix dvalues;
  AnyMatrix dkeys;
};

class Encoder {
 public:
  explicit Encoder(const RecurrentWeights& network);

  // Returns the memory that forward() will fill.
  SourceMemory begin(const SourceBatch& batch, DType dtype, MemoryBuffers& buffers);
  void forward(const Pass& pass, LayerStates start);

  // Zeroes all that the backward pass accumulates into. Without attention, the result is empty.
  MemoryGradients begin_backward(ParameterValues& d);

  // The backward pass. The first two may run concurrently. The gradients in d, of the combiners, the keys'
  // weights and the encoders, are set once the caller has joined the streams.
  void combiners_backward(LayerStates dstart, ParameterValues& d);
  void keys_backward(ParameterValues& d);
  void stacks_backward(ParameterValues& d);

 private:
  const RecurrentWeights& network_;
  const SourceBatch* batch_ = nullptr;
  std::vector<StackedLstm> stacks_;
  std::vector<Combiner> combiners_;
  Scratch final_buffer_, dvalue_buffer_, dkey_buffer_, dfinal_buffer_;
  std::vector<Scratch> key_weight_buffers_, x_buffers_;
  std::vector<ConstAnyMatrix> key_weights_;
  AnyMatrix values_, keys_;
  LayerStates start_, finals_;  // in the second, each h and c concatenates the sources
  MemoryGradients dmemory_;
};

}  // namespace weft
