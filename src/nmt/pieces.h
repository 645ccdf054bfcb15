// SentencePiece models, which cut words into pieces and join them again.
#pragma once

#include <memory>

#include "score/scorer.h"
#include "text/sentences.h"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace weft {

// Copies share the model, and any thread may use it.
class PieceModel {
 public:
  // Nothing, if the bytes are no model that weft can use.
  static std::optional<PieceModel> from_bytes(std::string bytes);
  static PieceModel read(const std::string& path);

  // A BPE model of at most `size` pieces, in which every byte has one. `name` is the text's, for errors.
  static PieceModel train(const Sentences& text, int size, const std::string& name);

  const std::string& bytes() const { return *bytes_; }
  int size() const;

  // The views are the model's. What it has no piece for becomes <unk>.
  Tokens cut(const Tokens& words) const;

  // The same for a whole text. The vocabulary is all the pieces, used or not.
  Sentences cut(const Sentences& text) const;

  // Words with single spaces between them, whatever bytes the pieces stand for.
  std::string join(const Tokens& pieces) const;

  static constexpr std::string_view space = "\u2581";
  static bool starts_word(std::string_view piece) { return piece.starts_with(space); }

 private:
  PieceModel() = default;

  std::shared_ptr<const std::string> bytes_;
  std::shared_ptr<const sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace weft
