// With character n-grams a word's input is the mean of some twenty rows, and each of them gets the whole of
// its change. So the mean moves as a single row would. A thread therefore works it out once as the window
// arrives, trains it as a row of its own, and hands its change on once as the window leaves.
#pragma once

#include <vector>

#include "compute/skipgram_rules.h"
#include "cpu/kernels.h"

namespace weft {

class ComposedRows {
 public:
  explicit ComposedRows(const SkipgramTask& task);

  Matrix table() { return {means_.span(), capacity_, task_.input.columns(), task_.input.stride()}; }

  // For each row of the table, the number of rows that it is the mean of.
  const float* weights() const { return weights_.data(); }

  Id row_of(int place) const { return place & (capacity_ - 1); }

  // Whether every word that this centre can reach has its row.
  bool covers(int place, int length) const { return std::min(place + reach_ + 1, length) <= end_; }

  // Covers this centre and a few more. The steps before it must have run.
  void move_to(const Centre* sentence, int place, int length);

  // Hands on what is left, so that another sentence can begin.
  void finish(const Centre* sentence);

 private:
  static constexpr int centres_per_move = 16;  // their rows are still in the cache when they leave

  std::span<const Id> parts_of(Id word) const;
  void enter(Id word, Id row, Id next_word);
  void leave(Id word, Id row);

  const SkipgramTask& task_;
  const Kernels& kernels_;
  const int reach_, capacity_;
  Buffer<float> means_, on_entry_;
  std::vector<float> weights_;
  int first_ = 0, end_ = 0;  // the places that have a row
};

}  // namespace weft
