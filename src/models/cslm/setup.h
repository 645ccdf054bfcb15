// All that the training of a continuous-space language model starts from.
#pragma once

#include "io/word_vectors.h"
#include "models/cslm/data.h"
#include "models/cslm/train.h"
#include "models/ngram/backoff_model.h"

namespace weft {

// What the default dropout gains when dense layers of so many weights pass so often over so many tokens.
double extra_dropout(double weights, double tokens, double passes);

// Reads the inputs and initialises the model. The slow steps come last, so that mistakes are reported early.
class CslmSetup {
 public:
  CslmSetup(CslmSettings given, Checkpoint& checkpoint);

  // Those that the model file and the checkpoint record.
  Metadata options() const;

  CslmSettings settings;
  std::shared_ptr<CslmModel> model;
  std::shared_ptr<const BackoffModel> backoff;
  std::optional<TrainingText> training;
  std::vector<Id> validation;  // in the ids of the back-off model, if there is one

 private:
  std::vector<std::string> all_inputs() const;
  std::uint64_t key(StepState::Purpose purpose) const;
  void read_parent();
  void read_backoff();
  void lower_rate();
  void raise_dropout();
  void report_coverage() const;
  void read_pretrained_vectors();
  void split_off_validation(StoredText text, const WordTable& words, Id end);
  void read_texts_for_parent();
  void read_texts_and_make_model();

  Checkpoint& checkpoint_;
  std::optional<WordVectors> vectors_;
  std::string backoff_checksum_;
};

}  // namespace weft
