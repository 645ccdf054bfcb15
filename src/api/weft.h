// libweft: scores text with any model of weft, by sentence or by word, translates, and looks up word vectors.
// libweft(3) is its manual. Build with C++11 or later, and `pkg-config --cflags --libs weft`.
//
// Any number of threads may use one Model or Vectors at once, and copies share what was loaded. A call works
// on the caller's thread and prints nothing. It throws std::runtime_error, or std::bad_alloc, if it fails.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#define WEFT_PUBLIC __attribute__((visibility("default")))

namespace weft {

// Programs hold the layout of these types, so no release may change it. New functions and flags may be added.
using Lines = std::vector<std::string>;

struct ScoredToken {
  std::string text;        // a word, a piece of one if the model cuts words, or </s>
  double log_probability;  // natural
  bool is_known;
};

struct Score {
  double total;  // the sum over the tokens; higher is better
  std::vector<ScoredToken> tokens;
};

struct NearWord {
  std::string word;
  double cosine;
};

struct ProbableWord {
  std::string word;  // a piece, if the model cuts words
  double log_probability;
};

struct ScoredLine {
  std::string text;
  double score;  // by which weft-translate ranks it
};

// Names and values, such as {{"beam", "10"}, {"no-unk", "true"}}.
using TranslateOptions = std::vector<std::pair<std::string, std::string>>;

struct ModelState;

// What a model remembers of the words so far. It is immutable and cheap to copy, and can be extended any
// number of times. Equal states have the same future, so a decoder may merge their hypotheses.
class State {
 public:
  State() = default;  // of no model
  WEFT_PUBLIC bool operator==(const State& other) const;
  bool operator!=(const State& other) const { return !(*this == other); }
  WEFT_PUBLIC std::size_t hash() const;

 private:
  friend class Model;
  std::shared_ptr<const ModelState> value_;
};

struct Step {
  double log_probability;  // natural
  State state;
};

// A language model, a translation model, or a mixture of them.
class Model {
 public:
  // To be joined by |. All but the last do what these options of weft-score do.
  enum Flag : unsigned {
    no_bos = 1,        // --no-bos: add no <s> before a sentence
    no_eos = 2,        // --no-eos: add no </s> after it
    unk_plain = 4,     // --unk plain: an unknown word gets all of P(<unk>), not its share
    unnormalized = 8,  // --unnormalized: skip the softmax of an NCE or self-normalised model
    pieces = 16,       // for start: advance is given pieces, as next_words lists them, and not words
  };

  // The type in which networks multiply, as in weft-score --precision. Only float32 is exact.
  enum Precision : int { float32 = 0, bfloat16 = 1, int8 = 2 };

  // Loads a .weft or ARPA file, or a Hugging Face folder. A shortlist model also needs the back-off model of
  // its training.
  WEFT_PUBLIC explicit Model(const std::string& path, const std::string& backoff_path = "");
  WEFT_PUBLIC Model(const std::string& path, Precision precision, const std::string& backoff_path = "");

  // Interpolates models, as weft-score --mix does. Without weights, they count alike. A Hugging Face model
  // reads the prompt before each sentence.
  WEFT_PUBLIC static Model mixture(const Lines& paths, const std::vector<double>& weights = {},
                                   const Lines& backoff_paths = {});
  WEFT_PUBLIC static Model mixture(const Lines& paths, const std::vector<double>& weights,
                                   const Lines& backoff_paths, Precision precision,
                                   const std::string& prompt = "");

  // What weft-score would have warned of while loading.
  WEFT_PUBLIC const Lines& warnings() const;

  // How many languages it translates from; 0 for a language model.
  WEFT_PUBLIC std::size_t sources() const;

  // A score for each sentence, which is tokens between white space. Many in one call are faster than one in
  // each. sources[s][i] is what sentence i translates in language s, or empty if that is absent.
  WEFT_PUBLIC std::vector<Score> score(const Lines& sentences, const std::vector<Lines>& sources = {},
                                       unsigned flags = 0) const;

  // For each line its translation, or with the option "top" its n-best list. `sources` is as for score, but a
  // language model takes one text, and continues its lines. The options are those of weft-translate.
  // `prefixes` is empty, or has the words with which each translation must begin.
  WEFT_PUBLIC std::vector<std::vector<ScoredLine>> translate(const std::vector<Lines>& sources,
                                                             const TranslateOptions& options = {},
                                                             const Lines& prefixes = {}) const;

  // The state before the first word, given a line of each source. The flags no_bos, unk_plain and pieces hold
  // for all that follow from it.
  WEFT_PUBLIC State start(const Lines& sources = {}, unsigned flags = 0) const;

  // The word's score, summed over its pieces, and the state after it. </s> scores as the end.
  WEFT_PUBLIC Step advance(const State& state, const std::string& word) const;

  // The log probability that the sentence ends here. With those of advance, it adds up to the total of score.
  WEFT_PUBLIC double end(const State& state) const;

  // Up to `top`, the most probable first.
  WEFT_PUBLIC std::vector<ProbableWord> next_words(const State& state, std::size_t top = 10) const;

  // The same for a batch, which is far faster with a network. `sources` is as for score.
  WEFT_PUBLIC std::vector<State> start_batch(std::size_t sentences, const std::vector<Lines>& sources = {},
                                             unsigned flags = 0) const;
  WEFT_PUBLIC std::vector<Step> advance(const std::vector<State>& states, const Lines& words) const;
  WEFT_PUBLIC std::vector<double> end(const std::vector<State>& states) const;
  WEFT_PUBLIC std::vector<std::vector<ProbableWord>> next_words(const std::vector<State>& states,
                                                                std::size_t top = 10) const;

 private:
  struct Loaded;
  Model() = default;
  std::shared_ptr<Loaded> loaded_;
};

// A table of word vectors.
class Vectors {
 public:
  // Loads a word2vec, GloVe, fastText, NumPy or .weft file. `side` picks a language of a translation model.
  WEFT_PUBLIC explicit Vectors(const std::string& path, const std::string& side = "");

  // What weft-vectors would have warned of while loading.
  WEFT_PUBLIC const Lines& warnings() const;

  // The number of values in a vector.
  WEFT_PUBLIC std::size_t size() const;

  // Empty if the word has no vector. A fastText model makes one for an unseen word, from character n-grams.
  WEFT_PUBLIC std::vector<float> lookup(const std::string& word) const;

  // Up to `top` other words, the nearest first; none if the word has no vector.
  WEFT_PUBLIC std::vector<NearWord> nearest(const std::string& word, std::size_t top = 10) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weft

namespace std {
template <>
struct hash<weft::State> {
  size_t operator()(const weft::State& state) const { return state.hash(); }
};
}  // namespace std

#undef WEFT_PUBLIC
