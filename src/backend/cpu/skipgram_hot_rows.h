// A thread's private copies of frequent rows, whose cache lines would bounce between cores.
#pragma once

#include <algorithm>
#include <array>

#include "backend/cpu/kernels.h"

namespace weft {

// The other threads, but at most 15: more threads have shorter chunks.
inline float competing_threads(int threads) { return static_cast<float>(std::min(threads, 16) - 1); }

// The most frequent rows of a table.
class HotRows {
 public:
  struct Limits {
    float spacing;  // rarer rows would cost more in merging than they save
    Index rows;
    bool has_tree;
  };

  // The hot rows are the first of a table, which are the most frequent words, and the last, which are the top
  // of the Huffman tree. backend/skipgram.h explains the curvature.
  HotRows(Matrix table, DeviceSpan<const float> spacing, float curvature, int threads, Limits limits)
      : table_(table),
        spacing_(spacing.raw()),
        curvature_(curvature),
        threads_(threads),
        back_(static_cast<Id>(table.rows())) {
    const auto count = [&] { return front_ + table.rows() - back_; };
    const auto is_hot = [&](Id row) {
      return front_ < back_ && count() < limits.rows && spacing_[row] < limits.spacing;
    };
    for (Index before = -1; before < count();) {
      before = count();
      if (limits.has_tree && is_hot(back_ - 1)) --back_;
      if (back_ > 1 && is_hot(std::max(front_, 1))) ++front_;  // row 0, which is </s>, goes with row 1
    }
    copies_ = Buffer<float>(2 * count() * table.stride(), "a thread's commonest rows");
    parts_ = {{{copies_.span().raw(), 0}, {table.raw(), 0}, {copies_.span().raw(), back_ - front_}}};
    for_each_hot_row([&](Id row) {
      std::copy_n(table.raw(row), table.stride(), (*this)[row]);
      std::copy_n((*this)[row], table.stride(), (*this)[row] + copies_.size() / 2);
    });
  }

  // Where this thread finds a row. A branch here could not be predicted.
  float* operator[](Id row) const {
    const Part& part = parts_[static_cast<int>(row >= front_) + static_cast<int>(row >= back_)];
    return part.values + (row - part.skipped_rows) * table_.stride();
  }

  bool has(Id row) const { return row < front_ || row >= back_; }
  bool empty() const { return copies_.size() == 0; }

  // Adds this thread's updates from so many centre words to the shared table, and refreshes its copies.
  //
  // Concurrent updates of a row read the same old value, so their sum overshoots unless it is scaled down.
  // The loss curves most along the mean of the other table's vectors, `direction`, so only that component
  // needs the full scaling; the rest, which holds what tells words apart, needs that of `curvature_across`.
  void merge(Index centres, float rate, const float* direction, float curvature_across) {
    // The threads merge at different times, so an update is stale for twice as long as it took to make.
    const float stale_rate = 2 * static_cast<float>(threads_ * centres) * rate;
    const float curvature_along = std::max(curvature_, curvature_across);
    const auto merge_row = kernels().merge_row;
    for_each_hot_row([&](Id row) {
      float* const own = (*this)[row];
      const float movement = stale_rate / spacing_[row];
      merge_row({direction, delta_scale(movement * curvature_along, threads_),
                 delta_scale(movement * curvature_across, threads_)},
                own + copies_.size() / 2, own, table_.raw(row), table_.stride());
    });
  }

 private:
  struct Part {
    float* values;
    Id skipped_rows;
  };

  template <class Body>
  void for_each_hot_row(const Body& body) const {
    for (Id row = 0; row < front_; ++row) body(row);
    for (Id row = back_; row < table_.rows(); ++row) body(row);
  }

  Matrix table_;
  const float* spacing_;
  float curvature_;
  int threads_;
  Id front_ = 0, back_;
  Buffer<float> copies_;         // of all hot rows as they are, and again as they were when last merged
  std::array<Part, 3> parts_{};  // the hot front, the shared middle and the hot back
};

// With a tree, a step writes a dozen frequent rows, so even two threads gain from copies of many.
inline HotRows::Limits hot_output_limits(const SkipgramTask& task, int threads) {
  constexpr Index most_floats = 1 << 17;  // a part of L2
  const bool has_tree = task.paths.size() > 0;
  return {.spacing = std::max(64 * competing_threads(threads), has_tree && threads > 1 ? 512.0F : 0),
          .rows = most_floats / task.output.stride(),
          .has_tree = has_tree};
}

// Threads whose windows hold the same word take its input row from each other at every step. A word that has
// copies learns more slowly, which is harmless only while such words are few and a small share of the text.
inline HotRows::Limits hot_input_limits(const SkipgramTask& task, int threads) {
  constexpr Index most_rows = 64;
  constexpr float most_share = 0.2F;
  const Index candidates = task.parts.size() > 0 ? 0 : std::min(most_rows, task.input.rows());
  Index rows = 0;
  for (float share = 0; rows < candidates; ++rows) {
    share += 1 / task.input_spacing.raw()[rows];
    if (share > most_share) break;
  }
  if (rows == 1) rows = 0;  // row 0 is </s>
  return {.spacing = 128 * competing_threads(threads), .rows = rows, .has_tree = false};
}

// A chunk uses each of its negative samples several times, and other threads would take the row in between.
class NegativeSampleCopies {
 public:
  NegativeSampleCopies(Index capacity, Index stride)
      : stride_(stride), copies_(2 * capacity * stride, "a thread's negative samples") {}

  // Where the row will be after `copy_in`. Once the capacity is used up, rows stay where they are.
  float* add(float* shared) {
    if (2 * std::ssize(shared_) * stride_ == copies_.size()) return shared;
    shared_.push_back(shared);
    return copy_of(shared_.size() - 1);
  }

  void copy_in() {
    for_each_row([&](float* shared, float* own) {
      std::copy_n(shared, stride_, own);
      std::copy_n(own, stride_, own + stride_);
    });
  }

  // Adds the updates to the shared rows, and forgets them.
  void write_back() {
    const auto spread_delta = kernels().spread_delta;
    for_each_row([&](float* shared, float* own) { spread_delta(own + stride_, own, stride_, {&shared, 1}); });
    shared_.clear();
  }

 private:
  float* copy_of(size_t i) { return copies_.span().raw() + 2 * i * stride_; }

  template <class Body>
  void for_each_row(const Body& body) {
    constexpr size_t look_ahead = 3;
    for (size_t i = 0; i < shared_.size(); ++i) {
      const float* const later = shared_[std::min(i + look_ahead, shared_.size() - 1)];
      for (Index column = 0; column < stride_; column += skipgram_row_multiple)
        __builtin_prefetch(later + column);
      body(shared_[i], copy_of(i));
    }
  }

  Index stride_;
  Buffer<float> copies_;  // each row as it is, and then as it was
  std::vector<float*> shared_;
};

}  // namespace weft
