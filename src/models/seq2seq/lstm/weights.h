// The parameters of an LSTM encoder-decoder, with their names in a model file.
#pragma once

#include "models/seq2seq/network.h"

namespace weft {

// z = input x + recurrent h + bias, with the gates i, f, o and u stacked by rows.
struct LstmWeights {
  Parameter input, recurrent, bias;
  bool is_reversed = false;

  Index size() const { return recurrent.columns; }
};

// An embedding under layers of LSTMs. A layer's output is the concatenation of its directions.
struct StackWeights {
  Parameter embedding;
  std::vector<std::vector<LstmWeights>> layers;
  size_t first_mask = 0;  // the number of its first dropout mask

  Index size() const { return embedding.columns; }
};

// Of one layer. The child-sum's weights and bias hold the gates i, o and u; only it has the others.
struct CombinerWeights {
  std::vector<Parameter> of_source, forget_of_source;
  Parameter bias, forget_bias;
};

struct AttentionWeights {
  std::vector<Parameter> keys;          // Wa of Luong's "general" score, for each source
  Parameter position, position_vector;  // Wp and vp of local attention, stacked by source
  Parameter merge, bias;                // Wc and bc
};

// The probabilities of dropout. The last two are those of Merity et al. (2018).
struct LstmDropout {
  double units = 0;
  bool is_variational = false;  // whether a line has the same masks of units at every step
  double words = 0;             // of a word's whole embedding, wherever the batch has it as an input
  double weights = 0;           // of a recurrent weight, for the whole batch
};

// What a pass through the network needs besides its input. The default is for scoring.
struct Pass {
  Precision precision = Precision::fp32;
  LstmDropout dropout{};
  StepView state{};
  DType dtype = DType::fp32;  // of the operands of matmuls
};

struct RecurrentWeights final : NetworkWeights {
  // `words` has the vocabulary size of each source and then the target's. The values are not yet allocated.
  RecurrentWeights(const NetworkShape& network_shape, const std::vector<Id>& words,
                   std::vector<Id> class_starts);

  // All uniform in +-range, but for the biases of the forget gates, and NCE's, which must start normalised.
  void initialize(double range, double forget_bias, std::uint64_t key);

  // See ParameterValues::pack. The combiners, which run once a sentence, and local attention's position,
  // whose rounding would move the window, stay as they are.
  void pack(ComputeType type);

  const StackWeights& stack_of(int side) const { return side < shape.sources ? encoders[side] : decoder; }
  Parameter embedding(int side) const override { return stack_of(side).embedding; }

  std::vector<StackWeights> encoders;
  std::vector<CombinerWeights> combiners;
  StackWeights decoder;
  Parameter feed;  // input feeding: from the previous step's output to the gates of the decoder's first layer
  AttentionWeights attention;
  OutputParameters output;
};

}  // namespace weft
