// A corpus as blocks of ids: all in memory while they fit, else all in a temporary file.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "base/word_table.h"
#include "io/file.h"

namespace weft {

class IdStore {
 public:
  // The ids go to a file in `temp_dir` once they outgrow `memory` bytes, or the process runs short.
  IdStore(Index memory, std::string temp_dir) : memory_(memory), temp_dir_(std::move(temp_dir)) {}

  // Each number once, in any order. Safe to call from several threads, but not beside the other functions.
  void put(Index number, std::vector<Id> ids);

  Index blocks() const { return std::ssize(blocks_); }
  Index size(Index block) const { return blocks_[block].size; }
  Index size() const;

  // The block where it lies in memory, or else in `buffer`. Safe to call from several threads.
  std::span<const Id> get(Index block, std::vector<Id>& buffer) const {
    return get_part(block, 0, size(block), buffer);
  }
  std::span<const Id> get_part(Index block, Index first, Index count, std::vector<Id>& buffer) const;

  // Gives the block away, with its memory.
  std::vector<Id> take(Index block);

  // Calls `change` on each block, on all threads. It may shorten a block, but not lengthen it.
  void rewrite(const std::function<void(Index block, std::vector<Id>& ids)>& change);

  bool is_spilled() const { return file_ != nullptr; }
  Index memory() const { return memory_; }

  // Moves all the ids to the file now, because something else needs the memory.
  void spill();

 private:
  struct Block {
    std::vector<Id> ids;  // unless they are in the file
    Index size = 0, offset = 0;
  };

  void move_to_file(Block& block);

  Index memory_, bytes_held_ = 0;
  std::string temp_dir_;
  std::vector<Block> blocks_;
  std::unique_ptr<TempFile> file_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

// As the memory of an IdStore whose text must be held whole.
constexpr Index unlimited_memory = std::numeric_limits<Index>::max();

struct TextRange {
  Index begin, size;
};

// The blocks of a language model's text as one sequence, with its lines and files.
class StoredText {
 public:
  using Visitor = std::function<void(std::span<const Id> chunk)>;

  // The files have so many lines, each of which ends in `line_end`.
  StoredText(IdStore blocks, std::span<const Index> line_counts, Id line_end);

  Index size() const { return starts_.back(); }
  Index lines() const { return lines_; }
  const std::vector<Index>& file_ends() const { return file_ends_; }

  // Where each block begins, and then the end.
  const std::vector<Index>& block_starts() const { return starts_; }

  // Shows the ids in their order, chunk by chunk. A chunk lies within one block.
  void visit(TextRange range, const Visitor& take) const;
  void visit(const Visitor& take) const { visit({0, size()}, take); }

  // Calls `change` on each chunk, on all threads.
  void rewrite(const std::function<void(std::span<Id> chunk)>& change);

  // Each range is one line, and they are in order.
  void erase_lines(std::span<const TextRange> lines);

  // Moves it to its temporary file, if it is not there already.
  void spill() { blocks_.spill(); }

  // Puts it in memory in one chunk, so that a visitor is called once.
  void join();

  // Leaves no text behind.
  std::vector<Id> take_ids();

 private:
  void find_starts();

  IdStore blocks_;
  std::vector<Index> starts_;
  std::vector<Index> file_ends_;
  Index lines_ = 0;
};

// Reads such a text line by line.
class StoredLines {
 public:
  StoredLines(const StoredText& text, Id line_end) : text_(text), line_end_(line_end) {}

  // With its end. Empty after the last, and valid until the next call.
  std::span<const Id> next();

 private:
  const StoredText& text_;
  Id line_end_;
  std::vector<Id> buffer_;
  Index begin_ = 0, read_ = 0;  // of the next line in the buffer, and how much of the text has been in it
};

}  // namespace weft
