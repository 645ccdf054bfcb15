// SentencePiece models, which split words into pieces and join them again.
#pragma once

#include <memory>

#include "text/corpus.h"
#include "text/sentence_markers.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace weft {

class ModelFile;

// Copies share the model, and any thread may use it.
class PieceModel {
 public:
  // Nothing, if the bytes are no model. With `uses_nfc`, text is brought to Unicode's NFC before it is split.
  static std::optional<PieceModel> from_bytes(std::string bytes, bool uses_nfc);
  static PieceModel read(const std::string& path);

  // In the tensors of a side such as "target". Nothing, if that side has no pieces.
  static std::optional<PieceModel> load(const ModelFile& file, const std::string& side);
  void save(ModelFile& file, const std::string& side) const;

  // A BPE model of at most `size` pieces, in which every byte has one. `name` is the text's, for errors.
  static PieceModel train(const Sentences& text, int size, bool uses_nfc, const std::string& name);

  // A size that holds the bytes, the characters of these words, and as many longer pieces.
  static int default_size(const Vocabulary& text);

  bool operator==(const PieceModel& other) const {
    return bytes() == other.bytes() && uses_nfc_ == other.uses_nfc_;
  }

  const std::string& bytes() const { return *bytes_; }
  bool uses_nfc() const { return uses_nfc_; }
  int size() const;

  // The views are the model's. What it has no piece for becomes <unk>.
  Tokens split(const Tokens& words) const;

  // All that a line can hold, in the order that breaks ties between their counts.
  WordTable all_pieces() const;

  // Words with single spaces between them, whatever bytes the pieces stand for.
  std::string join(const Tokens& pieces) const;

  // For each piece that split() gives or join() takes, the position of the word that it is part of.
  std::vector<Id> word_positions_of_split(const Tokens& words) const;
  std::vector<Id> word_positions_of_join(const Tokens& pieces) const;

  static constexpr std::string_view space = "\u2581";
  static bool starts_word(std::string_view piece) { return piece.starts_with(space); }

 private:
  friend class PieceSplitter;

  PieceModel() = default;

  std::shared_ptr<const std::string> bytes_;
  std::shared_ptr<const sentencepiece::SentencePieceProcessor> processor_;
  bool uses_nfc_ = false;
};

// How much text a piece spells on average, with the space before a word, if each occurs so often.
double bytes_per_piece(const WordTable& pieces, std::span<const Index> counts);

}  // namespace weft
