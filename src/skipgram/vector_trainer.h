// Trains word vectors on a corpus: the epochs, the rate, and the watch for divergence.
#pragma once

#include "base/error.h"
#include "base/progress.h"
#include "base/training_log.h"
#include "formats/word_vectors.h"
#include "skipgram/skipgram_model.h"

namespace weft {

// Row 0 of each is </s>, which is never trained.
struct TrainedVectors {
  WordVectors words;
  WordVectors contexts;  // the output vectors of negative sampling, if they were asked for
};

class VectorTrainer {
 public:
  // Uses up the corpus's blocks. The device must be open. Whatever will not fit in memory is found here.
  VectorTrainer(Corpus& corpus, const SkipgramSettings& settings, bool want_contexts);

  // Can be called once.
  TrainedVectors train(TrainingLog& log);

 private:
  void run_epochs(TrainingLog& log);
  SkipgramTally run_epoch(int epoch, Progress& progress);
  void plan_epoch(std::uint64_t key);
  double rate_after(Index words) const;
  Error diverged(int epoch) const;

  const WordTable& words_;
  const SkipgramSettings settings_;
  const bool want_contexts_;
  const Index total_;  // words of all epochs, before subsampling
  Index done_ = 0;
  std::vector<Chunk> chunks_;
  Buffer<Chunk> device_chunks_;
  SkipgramModel model_;
};

}  // namespace weft
