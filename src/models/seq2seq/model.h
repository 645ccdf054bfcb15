// An encoder-decoder with any number of sources; with none it is a language model. It has a vocabulary for
// each side, which is a source or the target, and the weights.
#pragma once

#include "backend/packed_weight.h"
#include "decode/scorer.h"
#include "models/seq2seq/data.h"
#include "models/seq2seq/lstm/weights.h"
#include "models/seq2seq/transformer/weights.h"
#include "nn/embedding.h"
#include "text/pieces.h"

namespace weft {

struct PackedTransformer;

// One side's tokens, which are words or SentencePiece pieces, and the way from text to ids and back.
struct Language {
  Language(ModelVocabulary words, std::optional<PieceModel> piece_model)
      : vocabulary(std::move(words)), pieces(std::move(piece_model)) {}

  Language(const ModelFile& file, const std::string& side);
  void save(ModelFile& file, const std::string& side) const;

  // The tokens that the model counts: the words themselves, or their pieces.
  Tokens split(const Tokens& words) const { return pieces ? pieces->split(words) : words; }
  std::string join(const Tokens& tokens) const {
    return pieces ? pieces->join(tokens) : join_list(tokens, " ");
  }

  // The ids of the split words, and then EOS.
  std::vector<Id> encode(const Tokens& words) const;

  // Whether the two have the same words or pieces, in any order.
  bool has_words_of(const Language& other) const;

  // Takes in the counts of a further text, and those of its words that are new and within the limits. They
  // join the class of <unk>, and the other words keep their order.
  void extend(const Vocabulary& text, VocabularyLimits limits);

  ModelVocabulary vocabulary;
  std::optional<PieceModel> pieces;
};

struct Seq2SeqModel {
  static constexpr const char* kind = "nmt";

  // The languages are the sources and then the target. The network has no values yet. A Transformer has one
  // embedding for all sides if they have the same pieces with the same ids.
  Seq2SeqModel(const NetworkShape& shape, std::vector<Language> sides);
  explicit Seq2SeqModel(const ModelFile& file);

  // Copies the weights of a model of the same shape, and the embeddings of the words that both know. On a
  // side that it continues, other words start from the parent's <unk>, or in a Transformer's target from its
  // mean embedding, so that the output barely changes.
  void init_from(const Seq2SeqModel& parent, const std::vector<bool>& continues_parent);

  // Appends the ids of each source of one sentence.
  void encode_sources(Sources sentence, Sequences& ids) const {
    for (int side = 0; side < sources(); ++side) ids.add(languages[side].encode(sentence[side]));
  }

  Matrix embedding_of(int side) { return network->values[network->embedding(side)]; }

  // The network as what it is. Each throws if it has the other architecture.
  bool is_transformer() const { return network->shape.is_transformer(); }
  RecurrentWeights& lstm() { return dynamic_cast<RecurrentWeights&>(*network); }
  const RecurrentWeights& lstm() const { return dynamic_cast<const RecurrentWeights&>(*network); }
  TransformerWeights& transformer() { return dynamic_cast<TransformerWeights&>(*network); }
  const TransformerWeights& transformer() const { return dynamic_cast<const TransformerWeights&>(*network); }

  // The most target tokens that a Transformer reads at once.
  Index context() const;

  // Packs the weights for inference, once they no longer change. All scorers and decoders then share them.
  void pack(ComputeType type);

  // What pack() made, or else the current weights, packed anew in float32.
  std::shared_ptr<const PackedTransformer> packed_transformer() const;

  // All of the file but the weights and the options of training.
  ModelFile describe() const;

  int sources() const { return network->shape.sources; }
  const Language& target() const { return languages.back(); }

  // The decoder's first input. In a stream, that is the </s> of the line before.
  Id bos() const { return was_streamed ? target().vocabulary.end : target().vocabulary.start; }

  std::vector<Language> languages;
  std::unique_ptr<NetworkWeights> network;
  bool was_streamed = false;
  std::vector<std::int32_t> was_absent;  // for each source, whether training ever went without it

  // For each side, the tokens of its longest training line but for outliers; estimated if the file lacks
  // them.
  std::vector<Index> longest_lines;
  static std::string longest_line_option(int side, int sources) {
    return "longest-" + side_name(side, sources);
  }

 private:
  Seq2SeqModel(const ModelFile& file, const NetworkShape& shape);
  void lower_new_biases(const ModelVocabulary& known);

  std::shared_ptr<const PackedTransformer> packed_transformer_;
};

std::unique_ptr<Scorer> make_nmt_scorer(std::shared_ptr<const Seq2SeqModel> model);

}  // namespace weft
