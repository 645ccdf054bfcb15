// A minibatch on the device, laid out like PyTorch's PackedSequence: time step after time step, and within a
// step the longest lines first. So a step is a range of rows, and a matmul outside the recurrence takes all
// steps at once.
#pragma once

#include "models/seq2seq/data.h"
#include "nn/scratch.h"

namespace weft {

class Packing {
 public:
  // Pairs of rows, one step apart.
  struct Link {
    RowRange earlier, later;
  };

  Packing() = default;

  // Padded: every step has a row for every line.
  Packing(Index lines, Index steps);

  // Tight: a step has rows for the lines that reach it, rounded up to a multiple of 4. Longest line first.
  explicit Packing(std::span<const Sequence> lines);

  Index steps() const { return std::ssize(starts_) - 1; }
  Index size() const { return starts_.back(); }
  RowRange all() const { return {0, size()}; }
  RowRange step(Index t) const { return {starts_[t], starts_[t + 1] - starts_[t]}; }

  // All such pairs, in as few ranges as possible.
  std::vector<Link> links() const;

 private:
  std::vector<Index> starts_ = {0};
};

// One side of a batch.
struct PackedSequences {
  Packing packing;
  Ids words, lines;   // for each row, its input and its line; no_word in padding
  Ids dropout_keys;   // for each row, a hash of line and position, so that masks do not depend on the packing
  Ids line_keys;      // the same without the position, for variational dropout
  Ids firsts, lasts;  // for each line, its first and last row; no_word if it is empty
};

// In both batches, `steps` pads all lines to that length, and 0 packs them tightly. `first_line` is where a
// rank's shard begins in the global batch.

class SourceBatch {
 public:
  // `lines` is [sentences, sources].
  void set(std::span<const Sequence> lines, int sources, Index steps = 0, Index first_line = 0);

  Index lines() const { return sides.front().firsts.size(); }

  // This source's rows in the attention memory, which all sources share.
  RowRange rows_of(size_t source) const;
  Index rows() const { return rows_of(sides.size() - 1).first + sides.back().packing.size(); }

  std::vector<PackedSequences> sides;
  int width = 0;        // of `places`
  Ids lengths, places;  // as in SourceMemory

 private:
  StagedUpload staging_;
};

class TargetBatch {
 public:
  // The longest lines come first. A line's inputs are its first input, and then its own words but the last.
  void set(std::span<const Sequence> lines, std::span<const Id> first_inputs, Index steps = 0,
           Index first_line = 0);

  PackedSequences side;
  Ids targets;         // for each row
  Ids rows_of_lines;   // [lines, steps]
  Ids count_of_lines;  // one number: those that are not empty

 private:
  StagedUpload staging_;
};

}  // namespace weft
