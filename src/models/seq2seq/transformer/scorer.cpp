// The Scorer of our own Transformers.
#include <unordered_map>

#include "models/seq2seq/transformer/inference.h"

namespace weft {
namespace {

class TransformerScorer final : public Scorer {
 public:
  explicit TransformerScorer(std::shared_ptr<const Seq2SeqModel> model)
      : model_(std::move(model)), decoder_(model_->packed_transformer()) {}

  std::unique_ptr<Scorer> clone() const override { return make_nmt_scorer(model_); }
  std::unique_ptr<IncrementalDecoder> make_decoder() const override {
    return std::make_unique<EnsembleDecoder>(Ensemble{model_});
  }
  Index unknown_type_count() const override { return unknown_types_; }
  bool supports_unnormalized() const override { return false; }
  bool uses_subwords() const override { return model_->target().pieces.has_value(); }
  int sources() const override { return model_->sources(); }

  // Sentences with the same sources go together, and a batch of sources is in the cache at a time.
  std::vector<SentenceScore> score(std::span<const Sentence> sentences,
                                   const ScoreRequest& request) override {
    std::unordered_map<const Tokens*, size_t> group_of;
    std::vector<std::vector<Index>> groups;
    for (Index i = 0; i < std::ssize(sentences); ++i) {
      const auto [group, is_new] =
          group_of.try_emplace(sources() > 0 ? sentences[i].sources.data() : nullptr, groups.size());
      (is_new ? groups.emplace_back() : groups[group->second]).push_back(i);
    }
    std::vector<SentenceScore> scores(sentences.size());
    for (auto group = groups.begin(); group != groups.end();) {
      const auto first = group;
      Sequences source_ids;
      for (; group != groups.end() && std::ssize(source_ids.all()) < 4 * PackedTransformer::batch_rows();
           ++group)
        model_->encode_sources(sentences[group->front()].sources, source_ids);
      score_groups(sentences, {first, group}, source_ids, request, scores);
    }
    return scores;
  }

 private:
  void score_groups(std::span<const Sentence> sentences, std::span<const std::vector<Index>> groups,
                    const Sequences& source_ids, const ScoreRequest& request,
                    std::vector<SentenceScore>& scores) {
    const std::vector<DecoderState> of_groups =
        decoder_.start(source_ids.as_sources(), std::ssize(groups), request.starts ? model_->bos() : no_word);
    std::vector<DecoderState> starts;
    std::vector<Index> lines;
    std::vector<std::vector<Id>> targets;
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const Index line : groups[group]) {
        starts.push_back(of_groups[group]);
        lines.push_back(line);
        targets.push_back(model_->target().encode(sentences[line].tokens));
      }
    }
    std::vector<SentenceScore> found = decoder_.score(
        starts, std::vector<Sequence>(targets.begin(), targets.end()), request, vocabulary_.words);
    for (size_t i = 0; i < found.size(); ++i) {
      for (size_t t = 0; TokenScore & token : found[i].tokens) {
        const Id word = targets[i][t++];
        token.is_known = word != vocabulary_.unknown;
        if (uses_subwords()) token.piece = vocabulary_.words[word];
      }
      scores[lines[i]] = std::move(found[i]);
    }
  }

  const std::shared_ptr<const Seq2SeqModel> model_;
  const ModelVocabulary& vocabulary_ = model_->target().vocabulary;
  const Index unknown_types_ = unknown_types(vocabulary_.oov_types, vocabulary_.words, vocabulary_.counts);
  TransformerDecoder decoder_;
};

}  // namespace

std::unique_ptr<Scorer> make_transformer_scorer(std::shared_ptr<const Seq2SeqModel> model) {
  return std::make_unique<TransformerScorer>(std::move(model));
}

}  // namespace weft
