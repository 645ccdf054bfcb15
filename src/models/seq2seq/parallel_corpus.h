// The training rows of an encoder-decoder: held whole, or else in a temporary file that is read in chunks.
#pragma once

#include <functional>
#include <map>

#include "base/checksum.h"
#include "io/file.h"
#include "models/seq2seq/data.h"
#include "text/id_store.h"

namespace weft {

// Rows that can be gone through any number of times. A row is valid only while it is being visited.
struct ParallelRows {
  using Visitor = std::function<void(ParallelRow row)>;

  Index count;
  std::function<void(const Visitor&)> visit;
};

ParallelRows rows_of(const ParallelText& text);

class ParallelCorpus {
 public:
  // What a place in an epoch is counted in.
  enum class Unit { rows, target_tokens };

  // There is at least one row, and each side has about so many tokens. With a `memory` of 0 they are held
  // whole.
  ParallelCorpus(const ParallelRows& rows, std::span<const Index> tokens, Index memory = 0,
                 const std::string& temp_dir = "");

  int sources() const { return static_cast<int>(sides_.size()) - 1; }
  Index rows() const { return rows_; }
  Index size(Unit unit) const { return unit == Unit::rows ? rows_ : sides_.back().tokens; }

  // Of a side. Tokens and lengths include EOS, and n = 0 gives the longest line.
  Index tokens(int side) const { return sides_[side].tokens; }
  Index empty_lines(int side) const;
  Index nth_longest(int side, Index n) const;

  void visit(const ParallelRows::Visitor& take) const;
  void add_to(Checksum& sum) const;

  // Null if the rows are in the file.
  const ParallelText* held() const { return file_ ? nullptr : &held_; }

  // ---- For rows in the file. Any thread may call these.

  // The share of the corpus that a window can have, with its batches, while another is being read.
  double window_share() const;

  // Puts the chunks in the order of this key, and reads the rows that begin within this range of it.
  ParallelText read(std::uint64_t key, Unit unit, TextRange range) const;

  // The ids in the order of the text, with each row's lines back to back.
  void read_ids(Index first, std::span<Id> ids) const;

 private:
  struct Side {
    Id end = no_word;
    Index tokens = 0;
    std::map<Index, Index, std::greater<>> lines_of_length;
  };

  // How much of the corpus lies before a chunk.
  struct ChunkStart {
    Index ids, rows, target_tokens;

    Index in(Unit unit) const { return unit == Unit::rows ? rows : target_tokens; }
  };

  void count(ParallelRow row);
  void write(const ParallelRows& rows, Index ids);
  void visit_chunk(Index chunk, const ParallelRows::Visitor& take) const;
  Index window_bytes() const;

  Index memory_, rows_ = 0;
  std::vector<Side> sides_;
  ParallelText held_;
  std::unique_ptr<TempFile> file_;
  std::vector<ChunkStart> chunks_;  // and then the end
  Checksum file_checksum_;
};

}  // namespace weft
