// Word-by-word scoring with explicit states: what beam search, lattices and outside decoders need of a model.
#pragma once

#include <functional>

#include "base/word_table.h"
#include "decode/scorer.h"

namespace weft {

struct Sampling;

// What the states made by one call share, such as a matrix on the device with a row for each.
struct StateBatch {
  virtual ~StateBatch() = default;
};

// All that a model remembers of a prefix. A state is an immutable value that keeps alive what it needs, so it
// can be extended any number of times, at any later time, in any batch. Only the decoder that made it can
// read it. Equal states have the same future, so a search may merge them.
struct DecoderState {
  std::vector<Id> context{};                  // of a model with a fixed context: up to the last n - 1 words
  std::shared_ptr<const StateBatch> batch{};  // of any other model: the state is a row of this
  Id row = 0;

  bool operator==(const DecoderState&) const = default;
};

using DecoderStates = std::span<const DecoderState>;

// The state of an ensemble or a mixture: a row of its members' states.
struct MemberStates : StateBatch {
  std::vector<std::vector<DecoderState>> of_members;

  // Joins the states that make(i) gives for each member i; of() takes them apart again.
  static std::vector<DecoderState> combine(size_t members,
                                           const std::function<std::vector<DecoderState>(size_t)>& make);
  static std::vector<DecoderState> of(size_t member, DecoderStates states);
};

// The result of top_k. Each state has k + 1 entries: its k best words, best first, padded with no_word if
// there are fewer, and then EOS, whose probability a search needs whatever its rank.
struct Candidates {
  std::vector<Id> words;
  std::vector<double> log_probabilities;
  std::vector<std::vector<double>> of_members{};  // of an ensemble of several: ln P under each member
};

// One thread at a time. Any span may be empty. A result does not depend on its batch, rounding aside.
class IncrementalDecoder {
 public:
  virtual ~IncrementalDecoder() = default;

  // The ids of all calls are those of this table. It has </s> and <unk>. Any <s> in it is never predicted,
  // and must not be passed.
  virtual const WordTable& vocabulary() const = 0;
  Id eos() const { return vocabulary().find(sentence_end); }
  Id unk() const { return vocabulary().find(unknown_word); }

  // Without EOS. Unknown words, <s> and </s> become unk(). A subword model gives several ids for a word.
  virtual std::vector<Id> encode(const Tokens& words) const;

  // The same for words that follow others in their line. In raw text, they bring a space along.
  virtual std::vector<Id> encode_continuation(const Tokens& words) const { return encode(words); }

  // The text of a line that begins with these ids. Further ids only add to it, but for white space at its end
  // and an unfinished character. This default puts a space between words.
  virtual std::string decode(std::span<const Id> ids) const;

  // A state for each sentence, before its first word: after BOS, or with no context at all. A language
  // model ignores the sources.
  virtual std::vector<DecoderState> start(std::span<const Sources> sentences, bool bos) = 0;

  // The state after words[i] has followed from[i]. No word is EOS.
  virtual std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) = 0;

  // ln P(word | state), for `words` as a matrix with a row for each state; often it has one column. The id
  // unk() gets all of P(<unk>).
  virtual std::vector<double> log_probabilities(DecoderStates states, std::span<const Id> words) = 0;

  // The same, with the words and with what each member of an ensemble gives them.
  virtual Candidates candidates(DecoderStates states, std::span<const Id> words) {
    return {{words.begin(), words.end()}, log_probabilities(states, words)};
  }

  // For each state, one entry: a word that is not banned, drawn with that state's key as backend/sampling.h
  // says. Its ln P is the model's own. This default asks log_probabilities for the whole vocabulary.
  virtual Candidates sample(DecoderStates states, std::span<const std::uint64_t> keys,
                            const Sampling& sampling, std::span<const Id> banned);

  // The k most probable next words that are not banned; in a tie the lower id wins. This default asks
  // log_probabilities for the whole vocabulary.
  virtual Candidates top_k(DecoderStates states, Index k, std::span<const Id> banned);

  // For each state, the position in its first present source that gets most attention when the next word is
  // predicted. Empty if the model has no attention.
  virtual std::vector<Id> alignments(DecoderStates /*states*/) { return {}; }
};

// The position among these words of the one that the key draws; -1 if none has a finite score.
Index draw_word(std::span<const Id> words, std::span<const double> log_probabilities,
                const Sampling& sampling, std::uint64_t key);

}  // namespace weft
