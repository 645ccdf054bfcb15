// Scoring with a back-off model, and the decoder of every model that sees only the last n - 1 words.
#pragma once

#include "decode/incremental_decoder.h"
#include "models/ngram/backoff_model.h"

namespace weft {

class PieceModel;

struct ScoredWord {
  Id word;
  double score;

  // Ties go to the lower id.
  bool beats(const ScoredWord& other) const {
    return score != other.score ? score > other.score : word < other.word;
  }
};

// A state's context is `width` ids, oldest first, padded on the left with no_word, unless a subclass
// overrides advance and state_after. It answers queries about states, and has a faster path for whole
// sentences.
class FixedContextScorer : public Scorer, public IncrementalDecoder {
 public:
  static constexpr Id bos_id = -2;  // in a context, since not every vocabulary has <s>

  const WordTable& vocabulary() const final { return words_; }
  std::vector<DecoderState> start(std::span<const Sources> sentences, bool bos) final;
  std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) override;
  Candidates top_k(DecoderStates states, Index k, std::span<const Id> banned) final;

 protected:
  FixedContextScorer(const WordTable& words, int width) : words_(words), width_(width) {}

  // For each state, up to k next words with their ln P, best first.
  virtual std::vector<std::vector<ScoredWord>> most_probable(DecoderStates states, Index k) = 0;

  // Each fills in that part of the scores, if the request asks for it.
  void add_best_words(std::span<const Sentence>, const ScoreRequest&, std::span<SentenceScore> scores);
  void add_next_words(std::span<const Sentence>, const ScoreRequest&, std::span<SentenceScore> scores);

 private:
  virtual DecoderState state_after(std::span<const Id> words, bool bos) const;

  const WordTable& words_;
  int width_;
};

// Needs no device. The context of its decoder's states is a history as extend_history leaves it.
// It splits words into the model's own pieces, if there are any, or else into those that are given.
std::unique_ptr<Scorer> make_ngram_scorer(BackoffModel model, const PieceModel* pieces = nullptr);

// Makes each such scorer among these split words by the SentencePiece model in that file. Throws if there is
// none, or if one does not suit it.
void attach_pieces(Scorers& scorers, const Names& paths, const std::string& pieces_path);

// The model of such a scorer; null for any other scorer.
std::shared_ptr<const BackoffModel> ngram_model_of(const Scorer& scorer);

// The same, for single queries of words, so null too if the scorer splits them.
std::shared_ptr<const BackoffModel> backoff_model_of(const Scorer& scorer);

// The same state, for the decoder of that scorer.
DecoderState decoder_state_of(const BackoffModel& model, const NgramState& state);

// Each sentence becomes a prefix of no_word and <s> or another no_word, and then the tokens to be scored.
constexpr Index lookup_prefix = 2;
NgramLookup look_up(const BackoffModel& model, std::span<const Sentence> sentences,
                    const ScoreRequest& request);

// For a state that holds words, by plain binary searches. The result views `nodes`.
NgramHistory find_history(const BackoffModel& model, const DecoderState& state, std::vector<Node>& nodes);

// Finds the most probable words after a history without scoring the whole vocabulary.
class NgramTopK {
 public:
  // Never returns <s>, nor a word that is flagged in `excluded`.
  explicit NgramTopK(const BackoffModel& model, std::vector<bool> excluded = {});

  // Up to k words with their ln P, best first.
  std::vector<ScoredWord> after(const NgramHistory& history, Index k) const;

 private:
  std::vector<bool> excluded_;
  std::vector<ScoredWord> unigrams_;  // best first, with log10 P
};

}  // namespace weft
