// Splits lines into the pieces that SentencePiece gives, several times as fast, by remembering those of each
// word.
#pragma once

#include "text/pieces.h"

namespace weft {

// One thread at a time. Its memory is bounded.
class PieceSplitter {
 public:
  explicit PieceSplitter(const PieceModel& model);

  // For another thread. It remembers no words yet.
  PieceSplitter clone() const { return PieceSplitter(shared_); }

  const PieceModel& model() const { return shared_->model; }

  // Those that a line can hold. Clones share the table.
  const WordTable& pieces() const { return shared_->pieces; }

  // An id beyond pieces() is a run of characters that has no piece. Such ids, and the result, are valid until
  // the next call.
  std::span<const Id> split(const Tokens& words);

  std::string_view spelling(Id id) const {
    return id < pieces().size() ? pieces()[id] : unknown_runs_[id - pieces().size()];
  }

 private:
  struct Shared {
    PieceModel model;
    WordTable pieces{};
    std::vector<float> scores{};  // of a unigram model; NaN for the bytes
    size_t longest_piece = 0;
    bool keeps_words_apart = true;
  };

  // A unigram model adds up float scores from the start of the line, so rounding decides between two splits
  // of a word that are about as good. Such a word's pieces hold only while the sum so far is small.
  struct Word {
    std::uint32_t begin, end;  // in word_pieces_
    float cost = 0;            // what it adds to that sum
    float most_cost = HUGE_VALF;
  };

  explicit PieceSplitter(std::shared_ptr<const Shared> shared) : shared_(std::move(shared)) {}

  static std::shared_ptr<const Shared> examine(const PieceModel& model);
  bool split_by_words(const Tokens& words);
  void encode(const std::string& text, std::vector<Id>& ids);
  Word learn(std::string_view word);
  double lead_over_other_splits(std::span<const Id> ids) const;

  std::shared_ptr<const Shared> shared_;
  WordTable words_, unknown_runs_;
  std::vector<Word> entries_;  // of words_
  std::vector<Id> word_pieces_, line_;
  std::vector<WordKey> keys_;
};

}  // namespace weft
