// A continuous-space language model behind the scorer interface.
#include "cslm/scorer.h"

#include <algorithm>
#include <numeric>

#include "cslm/predictor.h"

namespace weft {
namespace {

class CslmScorer final : public Scorer {
 public:
  explicit CslmScorer(const ModelFile& file)
      : model_(file),
        predictor_(model_),
        is_self_normalized_(
            model_.output.kind == OutputKind::nce ||
            (file.options.contains("self-normalize") && file.options.at("self-normalize") != "0")) {}

  Index unknown_words() const override { return std::max<Index>(1, model_.lexicon.folded_words); }
  bool offers_unnormalized() const override { return is_self_normalized_; }

  std::vector<SentenceScore> score(std::span<const Sentence> sentences,
                                   const ScoreRequest& request) override {
    const int width = model_.architecture.width();
    std::vector<SentenceScore> scores(sentences.size());
    std::vector<TokenScore*> tokens;
    Ngrams ngrams, ends;
    for (size_t i = 0; i < sentences.size(); ++i) {
      ngrams.add_line(ids_of(sentences[i]), request.starts ? model_.lexicon.start : no_word, width);
      ends.contexts.insert(ends.contexts.end(), ngrams.contexts.end() - width, ngrams.contexts.end());
      ends.targets.push_back(ngrams.targets.back());
      if (!request.ends) {
        ngrams.targets.pop_back();
        ngrams.contexts.resize(ngrams.contexts.size() - width);
      }
      scores[i].tokens.resize(ngrams.targets.size() - tokens.size());
      for (TokenScore& token : scores[i].tokens) tokens.push_back(&token);
    }

    score_tokens(ngrams, request, tokens);
    if (request.next_words > 0) {
      predictor_.distributions(ends, [&](Index i, std::span<const Real> all) {
        scores[i].next_words = best_of(all, request.next_words);
      });
    }
    return scores;
  }

 private:
  // With </s> at the end.
  std::vector<Id> ids_of(const Sentence& sentence) const {
    std::vector<Id> ids(sentence.tokens.size() + 1, model_.lexicon.end);
    for (size_t i = 0; i < sentence.tokens.size(); ++i) ids[i] = model_.lexicon.id_of(sentence.tokens[i]);
    return ids;
  }

  void score_tokens(const Ngrams& ngrams, const ScoreRequest& request, std::span<TokenScore*> tokens) {
    for (Index i = 0; i < ngrams.size(); ++i)
      tokens[i]->is_known = ngrams.targets[i] != model_.lexicon.unknown;
    if (request.best_words) {
      predictor_.distributions(ngrams, [&](Index i, std::span<const Real> all) {
        tokens[i]->log_probability = all[ngrams.targets[i]];
        tokens[i]->best_word =
            model_.lexicon.words[static_cast<Id>(std::max_element(all.begin(), all.end()) - all.begin())];
      });
    }
    if (request.unnormalized) {
      const std::vector<Real> raw = predictor_.raw_scores(ngrams);
      for (Index i = 0; i < ngrams.size(); ++i) tokens[i]->log_probability = raw[i];
    } else if (!request.best_words) {
      const std::vector<Outcome> outcomes = predictor_.outcomes(ngrams);
      for (Index i = 0; i < ngrams.size(); ++i) tokens[i]->log_probability = -outcomes[i].loss;
    }
  }

  // Ties go to the lower id.
  std::vector<NextWord> best_of(std::span<const Real> scores, Index count) const {
    std::vector<Id> ids(scores.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::vector<NextWord> best(std::min(count, std::ssize(ids)));
    std::partial_sort(ids.begin(), ids.begin() + std::ssize(best), ids.end(),
                      [&](Id a, Id b) { return scores[a] != scores[b] ? scores[a] > scores[b] : a < b; });
    for (size_t i = 0; i < best.size(); ++i) best[i] = {model_.lexicon.words[ids[i]], scores[ids[i]]};
    return best;
  }

  const CslmModel model_;
  Predictor predictor_;
  bool is_self_normalized_;
};

}  // namespace

std::unique_ptr<Scorer> make_cslm_scorer(const ModelFile& file) { return std::make_unique<CslmScorer>(file); }

}  // namespace weft
