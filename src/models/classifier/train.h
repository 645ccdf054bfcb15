// From labelled texts to a classifier's file. What the user leaves open is chosen from the data: by rules,
// and by trials on a sample with some of its examples held out.
#pragma once

#include "models/classifier/classifier.h"
#include "models/classifier/sgd.h"

namespace weft {

struct ClassifierJob {
  LabelledSource source;
  Preprocessing preprocessing{.tokenize = true, .lowercase = true};

  std::optional<ClassifierLoss> loss;
  std::optional<Index> size;
  std::optional<Id> buckets;
  std::optional<double> dropout;

  // The trials choose these.
  std::optional<int> word_ngrams, epochs;
  std::optional<CharNgrams> char_ngrams;

  Index max_features = std::numeric_limits<Index>::max();
  double rate = 1.5;
  std::uint64_t seed = 1;

  std::string vectors_path, output_path, log_path;
  bool as_fasttext = false;  // which needs a job without preprocessing
  Quantization quantization = Quantization::none;
  double checkpoint_minutes = 30;
  bool restart = false;
};

// Once the trials are over, SIGINT, SIGTERM and SIGHUP save the checkpoint before they end the process.
void train_classifier(const ClassifierJob& job);

}  // namespace weft
