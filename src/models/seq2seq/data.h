// Parallel text as ids, and a minibatch of it.
#pragma once

#include <numeric>

#include "backend/indexing.h"

namespace weft {

// The ids of a line, with EOS at the end. An absent source has none at all.
using Sequence = std::span<const Id>;

// A source line that has only its EOS is absent.
inline Sequence as_source(Sequence line) { return line.size() > 1 ? line : Sequence(); }

// 0, 1, ..., count - 1
inline std::vector<Id> first_ids(size_t count) {
  std::vector<Id> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

// Sequences, stored back to back.
class Sequences {
 public:
  Sequences() = default;

  // Each line ends in `end`.
  Sequences(std::vector<Id> ids, Id end);

  void add(Sequence line) {
    ids_.insert(ids_.end(), line.begin(), line.end());
    starts_.push_back(std::ssize(ids_));
  }

  void reserve(Index lines, Index ids) {
    starts_.reserve(lines + 1);
    ids_.reserve(ids);
  }

  Index size() const { return std::ssize(starts_) - 1; }
  Sequence operator[](Index line) const {
    return all().subspan(starts_[line], starts_[line + 1] - starts_[line]);
  }
  Sequence all() const { return ids_; }
  std::vector<Sequence> as_sources() const;

 private:
  std::vector<Id> ids_;
  std::vector<Index> starts_ = {0};
};

// A line of each side, with its EOS even if it is empty: the sources, and then the target.
using ParallelRow = std::span<const Sequence>;

// Row i is line i of each side.
struct ParallelText {
  std::vector<Sequences> sides;  // the sources, and then the target

  int sources() const { return static_cast<int>(sides.size()) - 1; }
  Index rows() const { return sides.back().size(); }
  Sequence source(Index row, int side) const { return as_source(sides[side][row]); }
  Sequence target(Index row) const { return sides.back()[row]; }

  void add(ParallelRow row) {
    sides.resize(row.size());
    for (size_t side = 0; side < row.size(); ++side) sides[side].add(row[side]);
  }
};

struct Minibatch {
  std::vector<Sequence> sources, targets;  // the first is [rows, sources]
  std::vector<Id> first_inputs;

  // Keeps only these rows. Those past the last are empty.
  void keep(RowRange rows, int sources_of_row);
};

}  // namespace weft
