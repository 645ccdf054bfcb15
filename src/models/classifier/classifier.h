// A linear text classifier (Joulin et al. 2017): the mean of the embeddings of a text's words, word n-grams
// and character n-grams, and an output layer on that. This is the model, its files, and prediction.
// features.h has the way from a text to rows, label_layer.h the losses, and train.h the training.
#pragma once

#include "io/model_file.h"
#include "io/write_vectors.h"
#include "models/classifier/features.h"
#include "models/classifier/label_layer.h"

namespace weft {

constexpr std::string_view classifier_kind = "classifier";

// The settings that prediction depends on, as a model file has them.
Metadata classifier_options(const ClassifierTables& tables, Preprocessing preprocessing);

// With a copy of the weights.
ModelFile classifier_file(const ClassifierTables& tables, Preprocessing preprocessing,
                          Quantization quantization = Quantization::none);

// Immutable, so threads share it.
class Classifier {
 public:
  // A .weft model or checkpoint, or fastText's .bin or .ftz. "-" is stdin.
  static Classifier open(const std::string& path);

  // `bytes` comes from open_input(path).
  static Classifier open(ByteReader bytes, const std::string& path);

  explicit Classifier(ModelFile file);
  Classifier(ClassifierTables tables, Preprocessing preprocessing, std::string name);

  const std::string& name() const { return name_; }
  const ClassifierTables& tables() const { return tables_; }
  Preprocessing preprocessing() const { return preprocessing_; }

  // By falling count in the training text, as label_name() gives them.
  const WordTable& labels() const { return labels_; }

  // Of one from fastText.
  Properties describe() const;

  // As a .weft file, or as fastText's. Does not commit.
  void write(OutputFile& out, bool as_fasttext, Quantization quantization = Quantization::none) const;

 private:
  friend class LabelPredictor;

  Classifier(const std::shared_ptr<const ModelFile>& file);

  std::string name_;
  ClassifierTables tables_;
  Preprocessing preprocessing_;
  WordTable labels_;
  BucketRows bucket_rows_;
  LabelLayer layer_;
};

// Predicts on one thread. Most of a text's rows are character n-grams of frequent words, so it caches each
// word's sum of them.
class alignas(64) LabelPredictor {
 public:
  // The classifier must outlive it.
  explicit LabelPredictor(const Classifier& classifier);

  // The `top` likeliest labels, best first, of those with a probability of at least `threshold`. The lines of
  // the text count as one.
  std::vector<LabelScore> predict(std::string_view text, Index top = 1, float threshold = 0);

 private:
  struct alignas(64) CachedWord {
    std::uint64_t head = 0;  // as WordKey has it
    std::int32_t hash = 0;
    Id features = 0;  // how many rows its sum stands for; no_word for a token that is skipped
    std::uint32_t size = 0;
    char tail[44];  // a word that is longer is never found

    bool holds(const WordKey& word) const;
  };

  void make_cache();
  size_t slot_of(const WordKey& word) const { return word.hash & (words_.size() - 1); }
  void add_pending_words();
  void cache_word(const WordKey& word);
  Index sum_rows(Id own_row, float* sum);

  const Classifier& model_;
  const ClassifierKernels& kernels_ = classifier_kernels();

  // The cache is direct-mapped, so a word's hash says at once which lines of memory it needs.
  std::vector<CachedWord> words_;
  PaddedRows sums_;

  // Of the text in hand.
  std::string tokens_;
  std::vector<WordKey> pending_;  // whose slots are being prefetched
  std::vector<Id> buckets_;
  std::vector<std::int32_t> hashes_;
  Index features_ = 0;
  PaddedRows hidden_;  // the sum of the words, and that of the word n-grams
  LabelLayer::Workspace workspace_;
};

}  // namespace weft
