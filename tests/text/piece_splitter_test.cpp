// The cache of pieces must give what SentencePiece gives, whatever the model's settings.
#include "text/piece_splitter.h"

#include <gtest/gtest.h>
#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <random>

#include "support/files.h"

namespace weft {
namespace {

// Repeated letters have splits that tie. The rare parts vanish, become spaces, or have no piece.
std::string random_line(std::mt19937& random, size_t words, bool has_rare_parts) {
  const Names parts = {"a",      "b",      "0",      "00",     "th", "é",    "e",
                       "\u200B", "\u00A0", "\u2581", "\u0301", "語", "\xFF", "ﬁ"};
  Names line(words);
  for (std::string& word : line) {
    for (size_t count = 1 + random() % 5; count > 0; --count)
      word += parts[random() % (has_rare_parts && random() % 8 == 0 ? parts.size() : 7)];
  }
  return join_list(line, " ");
}

using PieceCache = InFolder;

TEST_F(PieceCache, GivesThePiecesOfTheWholeLine) {
  std::mt19937 random;
  std::string text;
  for (int i = 0; i < 200; ++i) text += random_line(random, 5, false) + "\n";
  write_file("text", text);
  using Settings = std::unordered_map<std::string, std::string>;
  for (Settings settings :
       {Settings{{"model_type", "unigram"}},
        Settings{{"model_type", "unigram"}, {"byte_fallback", "true"}, {"vocab_size", "300"}},
        Settings{{"model_type", "bpe"}, {"normalization_rule_name", "identity"}},
        Settings{{"model_type", "bpe"}, {"split_by_whitespace", "false"}},
        Settings{{"model_type", "bpe"}, {"add_dummy_prefix", "false"}},
        Settings{{"model_type", "bpe"}, {"remove_extra_whitespaces", "false"}},
        Settings{{"model_type", "word"}}}) {
    settings.insert({{"input", "text"},
                     {"vocab_size", "60"},
                     {"hard_vocab_limit", "false"},
                     {"num_threads", "1"},
                     {"minloglevel", "2"}});
    std::string bytes;
    sentencepiece::SentencePieceProcessor library;
    ASSERT_TRUE(sentencepiece::SentencePieceTrainer::Train(settings, nullptr, &bytes).ok());
    ASSERT_TRUE(library.LoadFromSerializedProto(bytes).ok());
    PieceSplitter splitter(*PieceModel::from_bytes(bytes, /*uses_nfc=*/false));
    for (int i = 0; i < 400; ++i) {
      const std::string line = random_line(random, i % 12, true);
      Names pieces;
      for (const Id id : splitter.split(split_tokens(line))) pieces.emplace_back(splitter.spelling(id));
      ASSERT_EQ(pieces, library.EncodeAsPieces(line)) << settings["model_type"] << ": " << line;
    }
  }
}

}  // namespace
}  // namespace weft
