// A text that waits to be split into pieces. Each block has its own table of words, so that memory does not
// grow with the distinct words of the whole.
#pragma once

#include "text/pieces.h"

namespace weft {

// Evenly spaced spans, of about so many tokens together, in a text of this size. All of it, if it has no
// more.
std::vector<TextRange> sample_ranges(Index size, Index tokens);

class UnsplitText {
 public:
  // The ids go to a temporary file beyond `memory` bytes, and so do the tables. Throws if there is no word.
  UnsplitText(const CorpusSource& source, Index memory);

  // One for each word and line end, from the table of its block.
  const StoredText& ids() const { return ids_; }

  void spill();

  // Those spans of each text, as lines, with a vocabulary that has no counts.
  static Sentences sample(const std::vector<const UnsplitText*>& texts, Index tokens);

  // Into an empty store. The vocabulary is all the pieces that a line can hold, used or not.
  SentencesIn<StoredText> split(const PieceModel& pieces, IdStore store) const;

 private:
  class BlockWords;

  IdStore tables_;  // for each block, the bytes of its words, with spaces between them
  StoredText ids_;
};

}  // namespace weft
