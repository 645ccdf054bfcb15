// fastText's model files, which hold the raw rows of words and of character n-grams.
#pragma once

#include "base/output_file.h"
#include "formats/subwords.h"
#include "formats/word_vectors.h"

namespace weft {

// How a model was trained, as far as its file says.
struct FastTextTraining {
  bool cbow = false;
  int window = 5, epochs = 5, negative = 5;  // no negatives means a tree
  Index min_count = 5, tokens = 0;
  double sample = 1e-4;
};

struct FastTextModel {
  WordVectors own;            // each word's own row; its vector is the mean of that and its n-grams' rows
  std::vector<Index> counts;  // of the words
  Subwords subwords;
  std::vector<float> output;  // a row for each word, as the file has them; or none, which writes zeros
  FastTextTraining training;
};

}  // namespace weft
