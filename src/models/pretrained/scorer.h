// A Hugging Face folder as a language model: its tokenizer in front of the Transformer of models/seq2seq.
#pragma once

#include "backend/packed_weight.h"
#include "decode/scorer.h"
#include "models/pretrained/folder.h"

namespace weft {

// The device must be open. Throws before it reads a weight if the model cannot fit in memory. The prompt
// comes before every line and is not scored; a space joins them, unless it ends in other white space.
std::unique_ptr<Scorer> make_pretrained_scorer(PretrainedFolder folder, ComputeType precision,
                                               const std::string& prompt);

}  // namespace weft
