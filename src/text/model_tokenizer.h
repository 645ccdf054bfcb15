// The tokenizer of a pretrained model, from raw text to its token ids and back.
#pragma once

#include <memory>
#include <span>

#include "base/strings.h"
#include "base/word_table.h"

namespace weft {

// Many tokenizers put a space before a text, so that its first word is split as the others are. A
// continuation gets none.
enum class TextPosition { start, continuation };

// Any thread may use it.
class ModelTokenizer {
 public:
  virtual ~ModelTokenizer() = default;

  // Adds no special token, and text that spells one stays text.
  virtual std::vector<Id> encode(std::string_view text, TextPosition position) const = 0;

  // The bytes that a token stands for, which may be part of a character. Empty for a special token, and for
  // an id without a token.
  virtual std::string text_of(Id id) const = 0;

  // As the tokenizer's file spells them, by id. An id without a token has an empty one.
  const Names& tokens() const { return tokens_; }

  // What stands for text that no token spells, or no_word.
  Id unk() const { return unk_; }

 protected:
  Names tokens_;
  Id unk_ = no_word;
};

// A BPE tokenizer of the `tokenizers` library, with that library's ids. Throws, by name, for a part of the
// file that is not implemented.
std::unique_ptr<ModelTokenizer> read_tokenizer_json(const std::string& path);

// A SentencePiece model, with that library's ids. Without `adds_space`, every text is a continuation.
std::unique_ptr<ModelTokenizer> read_sentencepiece(const std::string& path, bool adds_space);

// The bytes of a token in which U+2581 is a space, or which is one byte, spelt as in <0x0A>.
std::string text_of_piece(std::string_view piece);

}  // namespace weft
