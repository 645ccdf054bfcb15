// A back-off n-gram model: its words, and a trie whose arrays are the tensors of its .weft file.
#pragma once

#include "base/facts.h"
#include "formats/model_file.h"
#include "ngram/level.h"

namespace weft {

class BackoffModel {
 public:
  static constexpr const char* kind = "ngram";

  // The words include <unk>, and each has a unigram.
  BackoffModel(const WordTable& words, std::vector<NgramArrays> levels);
  explicit BackoffModel(ModelFile file);

  // The levels view the file, so it can move but not be copied.
  BackoffModel(BackoffModel&&) = default;

  // Its checksum depends only on the words and numbers, so a model keeps it as an ARPA file too.
  const ModelFile& file() const { return file_; }

  int order() const { return static_cast<int>(levels_.size()); }
  std::span<const NgramLevel> levels() const { return levels_; }
  const WordTable& words() const { return words_; }

  Id unknown() const { return unknown_; }
  Id start() const { return start_; }  // no_word if the model lacks <s>
  Id end() const { return end_; }      // <unk> if it lacks </s>

  // Of a word in a text, where the sentence marks cannot be: theirs, and an unknown word's, is `unknown`.
  Id id_of(std::string_view word) const {
    const Id id = words_.find(word);
    return id == no_word || id == start_ || id == end_ ? unknown_ : id;
  }

  // `format` is that of the file that it came from.
  Facts describe(const std::string& format) const;

 private:
  ModelFile file_;
  WordTable words_;
  std::vector<NgramLevel> levels_;
  Id unknown_, start_, end_;
};

}  // namespace weft
