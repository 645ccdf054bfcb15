// Linear interpolation: of one token, word by word, of whole sentences, and its tuning.
#include "decode/mixture.h"

#include <limits>
#include <numeric>
#include <unordered_map>

#include "decode/incremental_decoder.h"

namespace weft {
namespace {

void require_same_pieces(bool are_same) {
  if (!are_same)
    throw Error(
        "the models cut words into different pieces, so they cannot be mixed; give each its own column or "
        "feature");
}

void require_same_tokens(std::span<const SentenceScore> scores) {
  for (const SentenceScore& other : scores.subspan(1))
    require_same_pieces(
        std::ranges::equal(scores.front().tokens, other.tokens, {}, &TokenScore::piece, &TokenScore::piece));
}

// What each model gives one token: P_i = ratios[i] exp(log_scale), which keeps tiny probabilities in range.
struct TokenProbabilities {
  // A share of P(<unk>) is the probability of one word, so a model gives it whatever the others know; with 0
  // there, a word that one model knows could lose to a word that none does. The whole of P(<unk>) is not.
  template <class ScoreOf>
  void set(size_t models, bool shares_unknown, const ScoreOf& score_of) {
    known_by = 0;
    for (size_t i = 0; i < models; ++i) known_by += score_of(i).is_known ? 1 : 0;
    ratios.resize(models);
    for (size_t i = 0; i < models; ++i)
      ratios[i] =
          score_of(i).is_known || shares_unknown || known_by == 0 ? score_of(i).log_probability : -HUGE_VAL;
    log_scale = std::max(std::ranges::max(ratios), std::numeric_limits<double>::lowest());  // all may give 0
    for (double& ratio : ratios) ratio = std::exp(ratio - log_scale);
  }

  double mix(std::span<const double> weights) const {
    return log_scale + std::log(std::inner_product(weights.begin(), weights.end(), ratios.begin(), 0.0));
  }

  std::vector<double> ratios;
  double log_scale = 0;
  size_t known_by = 0;
};

// Its vocabulary is the union of the members'.
class MixtureDecoder final : public IncrementalDecoder {
 public:
  MixtureDecoder(const SharedScorers& scorers, std::vector<double> weights, bool shares_unknown)
      : weights_(std::move(weights)), shares_unknown_(shares_unknown) {
    for (const auto& scorer : scorers) {
      const double unknown_cost =
          shares_unknown ? std::log(static_cast<double>(scorer->unknown_type_count())) : 0;
      members_.push_back({scorer->make_decoder(), unknown_cost});
      const WordTable& own = members_.back().decoder->vocabulary();
      for (Id id = 0; id < own.size(); ++id) words_.insert(own[id]);
    }
    words_.insert(sentence_end);  // an ARPA file may lack it
    for (Member& member : members_) {
      for (Id id = 0; id < words_.size(); ++id) {
        const Id own = member.decoder->vocabulary().find(words_[id]);
        member.own_ids.push_back(own == no_word ? member.decoder->unk() : own);
      }
    }
    uses_subwords_ = std::ranges::any_of(scorers, [](const auto& each) { return each->uses_subwords(); });
  }

  const WordTable& vocabulary() const override { return words_; }

  std::vector<Id> encode(const Tokens& words) const override {
    return encode_by(&IncrementalDecoder::encode, words);
  }

  std::vector<Id> encode_continuation(const Tokens& words) const override {
    return encode_by(&IncrementalDecoder::encode_continuation, words);
  }

  std::string decode(std::span<const Id> ids) const override {
    const Member& first = members_.front();
    return uses_subwords_ ? first.decoder->decode(first.ids_of(ids)) : IncrementalDecoder::decode(ids);
  }

  std::vector<DecoderState> start(std::span<const Sources> sentences, bool bos) override {
    return MemberStates::combine(members_.size(),
                                 [&](size_t i) { return members_[i].decoder->start(sentences, bos); });
  }

  std::vector<DecoderState> advance(DecoderStates from, std::span<const Id> words) override {
    return MemberStates::combine(members_.size(), [&](size_t i) {
      return members_[i].decoder->advance(MemberStates::of(i, from), members_[i].ids_of(words));
    });
  }

  std::vector<double> log_probabilities(DecoderStates states, std::span<const Id> words) override {
    std::vector<std::vector<double>> scores(members_.size());
    for (size_t i = 0; i < members_.size(); ++i)
      scores[i] =
          members_[i].decoder->log_probabilities(MemberStates::of(i, states), members_[i].ids_of(words));
    std::vector<double> mixed(words.size());
    TokenProbabilities token;
    for (size_t at = 0; at < words.size(); ++at) {
      token.set(members_.size(), shares_unknown_, [&](size_t i) {
        const bool is_known = members_[i].own_ids[words[at]] != members_[i].unk;
        return TokenScore{scores[i][at] - (is_known ? 0 : members_[i].unknown_cost), is_known, ""};
      });
      mixed[at] = token.mix(weights_);
    }
    return mixed;
  }

 private:
  struct Member {
    std::unique_ptr<IncrementalDecoder> decoder;
    double unknown_cost;
    Id unk = decoder->unk();
    std::vector<Id> own_ids{};  // for each id of the mixture

    std::vector<Id> ids_of(std::span<const Id> words) const {
      std::vector<Id> ids(words.size());
      std::ranges::transform(words, ids.begin(), [&](Id word) { return own_ids[word]; });
      return ids;
    }
  };

  std::vector<Id> encode_by(std::vector<Id> (IncrementalDecoder::*split)(const Tokens&) const,
                            const Tokens& words) const {
    if (!uses_subwords_) return IncrementalDecoder::encode(words);
    Tokens pieces;
    for (const Member& member : members_) {
      const std::vector<Id> ids = (*member.decoder.*split)(words);
      if (&member == members_.data()) pieces.assign(ids.size(), unknown_word);
      require_same_pieces(ids.size() == pieces.size());
      for (size_t i = 0; i < ids.size(); ++i) {
        if (ids[i] == member.unk) continue;  // an n-gram model knows only the pieces that it has seen
        const std::string_view piece = member.decoder->vocabulary()[ids[i]];
        require_same_pieces(pieces[i] == unknown_word || pieces[i] == piece);
        pieces[i] = piece;
      }
    }
    return IncrementalDecoder::encode(pieces);
  }

  std::vector<Member> members_;
  std::vector<double> weights_;
  WordTable words_;
  bool shares_unknown_, uses_subwords_ = false;
};

class Mixture final : public Scorer {
 public:
  // A model of weight 0 is dropped: a word that it alone knows would have no probability at all.
  Mixture(const SharedScorers& scorers, const std::vector<double>& weights, bool shares_unknown)
      : shares_unknown_(shares_unknown) {
    for (size_t i = 0; i < scorers.size(); ++i) {
      if (weights[i] == 0) continue;
      members_.push_back(scorers[i]);
      weights_.push_back(weights[i]);
    }
    heaviest_ = std::max_element(weights_.begin(), weights_.end()) - weights_.begin();
  }

  std::unique_ptr<IncrementalDecoder> make_decoder() const override {
    return std::make_unique<MixtureDecoder>(members_, weights_, shares_unknown_);
  }

  Index unknown_type_count() const override { return 1; }  // each member has shared its own
  bool supports_unnormalized() const override { return false; }
  bool supports_streaming() const override { return true; }  // the members that cannot start each line afresh
  bool uses_subwords() const override { return members_.front()->uses_subwords(); }
  bool reads_raw_text() const override { return members_.front()->reads_raw_text(); }

  int sources() const override {
    int most = 0;
    for (const auto& member : members_) most = std::max(most, member->sources());
    return most;
  }

  std::vector<SentenceScore> score(std::span<const Sentence> sentences,
                                   const ScoreRequest& request) override {
    std::vector<SentenceScore> table(sentences.size() * members_.size()), mixed;
    for (size_t member = 0; member < members_.size(); ++member) {
      ScoreRequest own = request;
      own.next_words = 0;
      own.best_words &= member == heaviest_;
      own.streams &= members_[member]->supports_streaming();
      std::vector<SentenceScore> scores = members_[member]->score(sentences, own);
      if (shares_unknown_) share_unknown(members_[member]->unknown_type_count(), scores);
      for (size_t i = 0; i < scores.size(); ++i) table[i * members_.size() + member] = std::move(scores[i]);
    }
    for (size_t i = 0; i < sentences.size(); ++i) {
      mixed.push_back(mix(sentences[i], std::span(table).subspan(i * members_.size(), members_.size())));
      if (request.next_words > 0) mixed.back().next_words = next_words(sentences[i], request);
    }
    return mixed;
  }

 private:
  SentenceScore mix(const Sentence& sentence, std::span<const SentenceScore> scores) {
    require_same_tokens(scores);
    SentenceScore mixed = scores[heaviest_];
    for (size_t i = 0; i < mixed.tokens.size(); ++i) {
      token_.set(
          scores.size(), shares_unknown_, [&](size_t model) -> auto& { return scores[model].tokens[i]; });
      mixed.tokens[i].log_probability = token_.mix(weights_);
      mixed.tokens[i].is_known = token_.known_by > 0;
      const bool is_disputed = !shares_unknown_ && token_.known_by > 0 && token_.known_by < members_.size();
      if (is_disputed && !uses_subwords() && i < sentence.tokens.size() && !std::exchange(has_warned_, true))
        warn("the vocabularies differ; a model gives 0 to a word that only others know, such as {}",
             quote(sentence.tokens[i]));
    }
    return mixed;
  }

  // The best of the mixture need not be the best of any member, so each lists all its words.
  std::vector<NextWord> next_words(const Sentence& sentence, ScoreRequest request) {
    const size_t wanted = std::exchange(request.next_words, std::numeric_limits<int>::max());
    std::unordered_map<std::string_view, double> sums;
    for (size_t member = 0; member < members_.size(); ++member) {
      const std::vector<SentenceScore> scores = members_[member]->score({&sentence, 1}, request);
      for (const NextWord& next : scores.front().next_words)
        sums[next.word] += weights_[member] * std::exp(next.log_probability);
    }
    std::vector<NextWord> all, best(std::min(wanted, sums.size()));
    all.reserve(sums.size());
    for (const auto& [word, sum] : sums) all.push_back({word, std::log(sum)});
    std::partial_sort_copy(
        all.begin(), all.end(), best.begin(), best.end(), [](const NextWord& a, const NextWord& b) {
          return std::pair(-a.log_probability, a.word) < std::pair(-b.log_probability, b.word);
        });
    return best;
  }

  SharedScorers members_;
  std::vector<double> weights_;
  size_t heaviest_ = 0;
  bool shares_unknown_, has_warned_ = false;
  TokenProbabilities token_;
};

}  // namespace

std::vector<double> parse_mix(std::string_view list) {
  std::vector<double> weights;
  for (const std::string& item : split_list(list)) weights.push_back(parse_number<double>(item).value_or(-1));
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (sum <= 0 || !std::isfinite(sum) || *std::min_element(weights.begin(), weights.end()) < 0)
    throw UsageError("expected weights such as 0.7,0.3, with none below 0 and one above");
  for (double& weight : weights) weight /= sum;
  return weights;
}

std::unique_ptr<Scorer> make_mixture(Scorers scorers, const std::vector<double>& weights,
                                     bool shares_unknown) {
  return make_mixture(SharedScorers(std::move_iterator(scorers.begin()), std::move_iterator(scorers.end())),
                      weights, shares_unknown);
}

std::unique_ptr<Scorer> make_mixture(const SharedScorers& scorers, const std::vector<double>& weights,
                                     bool shares_unknown) {
  return std::make_unique<Mixture>(scorers, weights, shares_unknown);
}

void MixtureTuner::add(std::span<const SentenceScore> scores) {
  require_same_tokens(scores);
  models_ = scores.size();
  TokenProbabilities token;
  for (size_t i = 0; i < scores.front().tokens.size(); ++i) {
    token.set(
        models_, shares_unknown_, [&](size_t model) -> auto& { return scores[model].tokens[i]; });
    ratios_.insert(ratios_.end(), token.ratios.begin(), token.ratios.end());
  }
}

// Each iteration sets a weight to its model's mean posterior.
std::vector<double> MixtureTuner::weights() const {
  constexpr int max_iterations = 1000;
  constexpr double min_gain = 1e-7;  // of the mean ln P
  const double tokens = static_cast<double>(ratios_.size()) / static_cast<double>(models_);
  std::vector<double> current(models_, 1 / static_cast<double>(models_));
  double before = -HUGE_VAL;
  for (int iteration = 0; iteration < max_iterations; ++iteration) {
    std::vector<double> posteriors(models_);
    double likelihood = 0;
    for (size_t row = 0; row < ratios_.size(); row += models_) {
      const double sum = std::inner_product(current.begin(), current.end(), &ratios_[row], 0.0);
      likelihood += std::log(sum) / tokens;
      for (size_t i = 0; i < models_; ++i) posteriors[i] += current[i] * ratios_[row + i] / (sum * tokens);
    }
    current = posteriors;
    if (likelihood - std::exchange(before, likelihood) < min_gain) break;
  }
  return current;
}

}  // namespace weft
