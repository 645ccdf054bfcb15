// Whole-sentence scoring, the interface of every model that gives text a probability; and sums of its scores.
#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "base/error.h"
#include "text/sentence_markers.h"

namespace weft {

// A line of each source, with no tokens if that source is absent.
using Sources = std::span<const Tokens>;

class IncrementalDecoder;

struct Sentence {
  Tokens tokens;

  // What it translates; language models ignore it. Spans that start at the same address are encoded once.
  Sources sources{};

  // The line as it was written, for a model that reads raw text. If it is empty, such a model gets the tokens
  // with a space between each two.
  std::string_view raw_text{};
};

struct ScoreRequest {
  bool starts = true;         // whether <s> stands before the first token
  bool ends = true;           // whether a </s> is scored after the last
  bool unnormalized = false;  // logits, of a self-normalised model
  bool best_words = false;
  int next_words = 0;
  bool streams = false;  // the state is carried from each sentence to the next, across calls too
};

// The views in a score point into the scorer.
struct TokenScore {
  double log_probability = 0;  // natural; for an unknown word, that of <unk>
  bool is_known = true;        // a literal <unk> is not
  std::string_view best_word;  // the argmax at this position, if that was asked for
  std::string_view piece{};    // what was scored, if the model uses subwords
};

struct NextWord {
  std::string_view word;
  double log_probability = 0;
};

struct SentenceScore {
  std::vector<TokenScore> tokens;
  std::vector<NextWord> next_words;  // the top k after the last token, best first, if asked for
};

// One thread at a time. A sentence's score does not depend on its batch, rounding aside.
class Scorer {
 public:
  virtual ~Scorer() = default;

  virtual std::vector<SentenceScore> score(std::span<const Sentence> sentences,
                                           const ScoreRequest& request) = 0;

  // A scorer on the same weights with a workspace of its own, for another thread; or null, if there can be
  // none. Any thread may ask at any time.
  virtual std::unique_ptr<Scorer> clone() const { return nullptr; }

  // The same model, word by word (decode/incremental_decoder.h). It shares the weights, and may outlive this.
  virtual std::unique_ptr<IncrementalDecoder> make_decoder() const = 0;

  // How many training words <unk> stands for; at least 1.
  virtual Index unknown_type_count() const = 0;

  virtual bool supports_unnormalized() const = 0;
  virtual bool supports_streaming() const { return false; }

  // If so, a score has a token for each piece, not for each word.
  virtual bool uses_subwords() const { return false; }

  // If so, it has a tokenizer of its own, to which spaces matter and a line's <s> and </s> are text.
  virtual bool reads_raw_text() const { return false; }

  // How many each sentence must have; 0 for a language model.
  virtual int sources() const { return 0; }
};

using Scorers = std::vector<std::unique_ptr<Scorer>>;

// Divides P(<unk>) among the word types that it stands for. Otherwise unknown words would beat rare ones.
void share_unknown(Index unknown_words, std::span<SentenceScore> scores);

// Adds up the scores of tokens, for a sentence or a whole text.
class ScoreSum {
 public:
  ScoreSum& add(const SentenceScore& sentence) {
    for (const TokenScore& token : sentence.tokens) {
      (token.is_known ? known_sum_ : unknown_sum_) += token.log_probability;
      ++(token.is_known ? known_ : unknown_);
    }
    return *this;
  }

  Index tokens() const { return known_ + unknown_; }
  Index unknown_tokens() const { return unknown_; }
  double log_probability() const { return known_sum_ + unknown_sum_; }

  // For each token; 0 if there is none.
  double mean() const { return tokens() == 0 ? 0 : log_probability() / static_cast<double>(tokens()); }

  // These are NaN if no token counts.
  double perplexity() const { return perplexity_of(log_probability(), tokens()); }
  double perplexity_of_known() const { return perplexity_of(known_sum_, known_); }

 private:
  static double perplexity_of(double sum, Index count) {
    return count == 0 ? NAN : std::exp(-sum / static_cast<double>(count));
  }

  double known_sum_ = 0, unknown_sum_ = 0;
  Index known_ = 0, unknown_ = 0;
};

// Counts the words of a text that a model does not know, and warns once if they are many.
class UnknownRate {
 public:
  // `model` is what the warning calls it.
  explicit UnknownRate(std::string text_name, std::string model = "the model")
      : text_name_(std::move(text_name)), model_(std::move(model)) {}

  // A literal <unk> is no sign of the wrong kind of text, so it is not counted.
  void add(std::string_view word, bool is_known) {
    if (has_warned_ || (!is_known && word == unknown_word)) return;
    if (!is_known && ++unknown_ == 1) example_ = word;
    if (++words_ % words_between_checks == 0) finish();
  }

  // Call at the end of the text. A long text is also checked on the way.
  void finish() {
    if (has_warned_ || words_ < fewest_words || 100 * unknown_ < least_percent * words_) return;
    has_warned_ = true;
    warn(
        "{}: {} does not know {}% of the first {} words, such as {}; check that the text has the language, "
        "letter case and tokenisation of the training text",
        text_name_, model_, 100 * unknown_ / words_, show_count(words_), quote(example_));
  }

 private:
  static constexpr Index fewest_words = 50, words_between_checks = 5000, least_percent = 15;

  std::string text_name_, model_, example_;
  Index words_ = 0, unknown_ = 0;
  bool has_warned_ = false;
};

}  // namespace weft
