// The output layer at inference, fused with its log-softmax and top-k, so that the logits of a whole batch
// are never in memory.
#pragma once

#include "backend/packed_weight.h"

namespace weft {

// Of the log-softmax of each row of x W', gives only the entries that are asked for.
struct OutputSoftmax {
  ConstAnyMatrix x;

  // Row r asks for words[starts[r] .. starts[r + 1]].
  Ids starts, words;
  Vector log_probabilities;

  // As in top_k_columns, and with 0 for no_word. These have a row for each of x, and may have no columns.
  ConstVector bans;
  MatrixView<Id> best;
  Matrix best_log_probabilities;
};

void output_softmax(const PackedWeight& weight, const OutputSoftmax& op);

}  // namespace weft
