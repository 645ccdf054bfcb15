// The IncrementalDecoder of one encoder-decoder or an ensemble of them. Distributions are combined and
// searched on the device, so only the top k words of each state reach the host.
#pragma once

#include <optional>

#include "decode/incremental_decoder.h"
#include "models/seq2seq/model.h"

namespace weft {

// What an architecture implements to be decoded: an IncrementalDecoder whose distributions stay on the
// device.
class NetworkDecoder {
 public:
  virtual ~NetworkDecoder() = default;

  // `sources` is [sentences, sources]. `bos` is the first input, or no_word for none.
  virtual std::vector<DecoderState> start(std::span<const Sequence> sources, Index sentences, Id bos) = 0;
  virtual std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) = 0;

  // ln P of every next word, [states, words]. Valid until the next call of this function.
  virtual ConstMatrix distributions(DecoderStates states) = 0;

  // For each state, its k best words that are not banned, as in Candidates, and then its row of `words`. Only
  // a network that finds them sooner than its distributions has this.
  virtual std::optional<Candidates> select(DecoderStates /*states*/, Index /*k*/,
                                           std::span<const Id> /*banned*/, std::span<const Id> /*words*/) {
    return std::nullopt;
  }

  // For each state, the weights over the tokens of its first present source. Empty without attention.
  virtual std::vector<std::vector<Real>> attention_weights(DecoderStates states) = 0;
};

// How many rows of logits over this many words may be held at once.
inline Index max_logit_rows(Index words) { return std::max<Index>(16, (Index{1} << 25) / words); }

// Banned words on the device, as top_k_columns takes them. They are uploaded only when they change.
class Bans {
 public:
  ConstVector of(std::span<const Id> banned, Index words);

 private:
  std::vector<Id> banned_;
  Buffer<Real> values_;
};

// Selects a few columns in each row of scores on the device, and downloads only those.
class ColumnSelection {
 public:
  // `ids` is [rows, columns].
  void set(std::span<const Id> ids, Index rows);

  // The top k of each row, as top_k_columns finds them, and then its entry of `last`. Returns the ids.
  std::vector<Id> set_top_k(ConstMatrix scores, ConstVector bans, Index k, std::span<const Id> last);

  std::vector<Real> values_in(ConstMatrix scores);

 private:
  Workspace<Id> id_buffer_;
  Workspace<Real> value_buffer_;
  MatrixView<Id> ids_;
};

// The models must have the same target words, in any order, and as many sources.
using Ensemble = std::vector<std::shared_ptr<const Seq2SeqModel>>;

// The weighted mean of the members' probabilities, or of their logarithms, which is not renormalised.
enum class Ensembling { mean, log };
inline Names names_of(Ensembling) { return {"mean", "log"}; }

struct EnsembleSettings {
  Ensembling kind = Ensembling::mean;
  std::vector<double> weights{};  // summing to 1; none for equal ones
};

// Its ids are those of the first model. If that is the only one, so are its states.
class EnsembleDecoder final : public IncrementalDecoder {
 public:
  explicit EnsembleDecoder(const Ensemble& models, EnsembleSettings settings = {});

  const WordTable& vocabulary() const override { return target().vocabulary.words; }
  std::vector<Id> encode(const Tokens& words) const override;
  std::vector<DecoderState> start(std::span<const Sources> sentences, bool bos) override;
  std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) override;
  std::vector<double> log_probabilities(DecoderStates states, std::span<const Id> words) override;
  Candidates top_k(DecoderStates states, Index k, std::span<const Id> banned) override;
  std::string decode(std::span<const Id> ids) const override;
  Candidates candidates(DecoderStates states, std::span<const Id> words) override;
  Candidates sample(DecoderStates states, std::span<const std::uint64_t> keys, const Sampling& sampling,
                    std::span<const Id> banned) override;
  std::vector<Id> alignments(DecoderStates states) override;

  // For sources that are ids already: for each member, [sentences, sources].
  std::vector<DecoderState> start_from_ids(std::span<const std::vector<Sequence>> sources, Index sentences,
                                           bool bos = true);

 private:
  struct Member {
    std::shared_ptr<const Seq2SeqModel> model;
    std::unique_ptr<NetworkDecoder> network;
    std::vector<Id> own_ids{};  // for each id of the ensemble; empty if they are the same
    Buffer<Id> own_columns{};   // the same on the device
    Scratch reordered{}, gathered{};
    ConstMatrix distributions{};  // of cached_
  };

  const Language& target() const { return members_.front().model->target(); }
  std::optional<Candidates> select(DecoderStates states, Index k, std::span<const Id> banned,
                                   std::span<const Id> words);
  std::vector<DecoderState> states_of(size_t member, DecoderStates states) const;
  std::vector<ConstMatrix> distributions(DecoderStates states);
  ConstMatrix combine(std::span<const ConstMatrix> distributions);
  Candidates read_selection(std::span<const ConstMatrix> distributions);

  EnsembleSettings settings_;
  std::vector<Member> members_;
  std::vector<DecoderState> cached_;  // the last states whose distributions were computed
  Bans bans_;
  Workspace<Id> row_buffer_;
  Workspace<std::uint64_t> key_buffer_;
  Scratch combined_;
  ColumnSelection selection_;
};

}  // namespace weft
