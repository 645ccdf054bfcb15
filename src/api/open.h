// Opens a model of any kind for scoring.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compute/device.h"
#include "cslm/analog.h"
#include "ngram/backoff_model.h"
#include "score/scorer.h"

namespace weft {

// What some models need besides their own file.
class ScorerSetup {
 public:
  // Reads the back-off models. A device that was named is opened now, and any other by the first network, so
  // that back-off models alone need no card.
  explicit ScorerSetup(DeviceChoice device = {}, const std::vector<std::string>& backoff_paths = {},
                       AnalogRequest analog = {});

  void need_device();

  // The one that this shortlist model was trained with.
  std::shared_ptr<const BackoffModel> backoff_of(const ModelFile& model);

  // Throws if no model has asked for one of them.
  void require_backoffs_used() const;

  AnalogScoring& analog() { return analog_; }

 private:
  struct Backoff {
    std::shared_ptr<const BackoffModel> model;
    std::string name, checksum;
    bool is_used = false;
  };

  std::optional<DeviceChoice> unopened_;
  std::vector<Backoff> backoffs_;
  AnalogScoring analog_;
};

// The kind is told from the content. "-" is stdin.
std::unique_ptr<Scorer> open_scorer(const std::string& path, ScorerSetup& setup);

}  // namespace weft
