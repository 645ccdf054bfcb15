// Trains a continuous-space language model: from texts, and perhaps vectors or a parent model, to its file.
#pragma once

#include <set>

#include "models/cslm/model.h"
#include "text/classes.h"
#include "text/corpus.h"
#include "train/loop.h"

namespace weft {

struct CslmSettings {
  CorpusSource source;
  std::vector<double> corpus_weights;  // none, or one for each path
  std::vector<std::string> validation_paths;
  std::string vectors_path, parent_path, backoff_path;

  Architecture architecture;
  std::set<std::string> chosen;  // the options of the architecture that the user gave
  ClassChoice classes;
  bool has_class_inputs = false;  // see Network::add_class_inputs; it needs a tied class softmax
  OutputTraining output;
  TrainingSettings training;

  // Whether the run lacks the defaults of a new network under AdamW. One that has them records
  // "rare-word-decay" even if that is 0, which tells its checkpoint apart.
  bool has_plain_defaults = false;
  static constexpr double plain_rate = 0.002;

  // A high learning rate becomes unstable if it is held for long. With this, it falls towards plain_rate.
  bool lowers_rate_of_long_run = false;

  // A network overfits a text that is small for it. With this, the dropout rises.
  bool raises_dropout_on_small_text = false;

  std::optional<AnalogSettings> analog;
};

// The device must be open; its name is for the log.
void train_cslm(CslmSettings settings, TrainingFiles& files, const std::string& device);

}  // namespace weft
