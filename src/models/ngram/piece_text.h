// Back-off models whose words are SentencePiece pieces: their training text, and the pieces in their file.
#pragma once

#include "models/ngram/backoff_model.h"
#include "text/piece_splitter.h"

namespace weft {

constexpr const char* ngram_side = "target";  // for PieceModel::load and save

inline std::optional<PieceModel> pieces_of(const BackoffModel& model) {
  return PieceModel::load(model.file(), ngram_side);
}

// Throws if the model of this name has other pieces, or if its words are evidently not these.
void require_pieces(const BackoffModel& model, const std::string& name, const PieceModel& pieces);

// From lines that are drawn evenly from the whole text, if that is large.
PieceModel learn_pieces(TextBlocks text, int size, const std::string& name);

// The text as spm_encode would write it, with the pieces that occur as its vocabulary. Ids beyond `memory` go
// to the source's temporary folder.
SentencesIn<StoredText> store_pieces(TextBlocks text, const PieceModel& pieces, const CorpusSource& source,
                                     Index memory);

}  // namespace weft
