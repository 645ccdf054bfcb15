// The whole job of weft-skipgram: from texts, and perhaps earlier vectors or a checkpoint, to vector files.
#pragma once

#include <set>

#include "compute/device.h"
#include "skipgram/settings.h"
#include "text/corpus.h"

namespace weft {

struct VectorJob {
  CorpusSource source;
  SkipgramSettings settings;
  std::set<std::string> chosen;  // of size, char-ngrams and buckets, those that the user gave
  DeviceChoice device;
  std::string vectors_path, context_vectors_path;  // to start from
  std::string output_path, context_output_path, format, log_path;
  double checkpoint_minutes = 30;
  bool restart = false;
};

// SIGINT, SIGTERM and SIGHUP renew the checkpoint before they end the process.
void train_vectors(VectorJob job);

}  // namespace weft
