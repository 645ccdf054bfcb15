// The ids of a language model's text, in memory or in a temporary file, as one run that can be read anywhere.
#pragma once

#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "text/id_store.h"

namespace weft {

// As the memory of an IdStore whose text must be held whole.
constexpr Index unlimited_memory = std::numeric_limits<Index>::max();

struct TextRange {
  Index begin, size;
};

class StoredText {
 public:
  using Visitor = std::function<void(std::span<const Id> piece)>;

  // The files have so many lines, each of which ends in `line_end`.
  StoredText(IdStore blocks, std::span<const Index> line_counts, Id line_end);

  Index size() const { return starts_.back(); }
  Index lines() const { return lines_; }
  const std::vector<Index>& file_ends() const { return file_ends_; }

  // Shows the ids in their order, piece by piece.
  void visit(TextRange range, const Visitor& take) const;
  void visit(const Visitor& take) const { visit({0, size()}, take); }

  // Calls `change` on each piece, on all threads.
  void rewrite(const std::function<void(std::span<Id> piece)>& change);

  // Each range is one line, and they are in order.
  void erase_lines(std::span<const TextRange> lines);

  // Moves it to its temporary file, if it is not there already.
  void spill() { blocks_.spill(); }

  // Puts it in memory in one piece, so that a visitor is called once.
  void join();

  // Leaves no text behind.
  std::vector<Id> take_ids();

 private:
  void find_starts();

  IdStore blocks_;
  std::vector<Index> starts_;  // of each block, and then the end
  std::vector<Index> file_ends_;
  Index lines_ = 0;
};

}  // namespace weft
