// The settings of training, as a model file records them.
#include "train/settings.h"

namespace weft {

void describe(const TrainingSettings& settings, Metadata& options) {
  const auto put = [&](const char* name, const auto& value) { options[name] = fmt::format("{}", value); };
  put("batch", settings.batch);
  put("epochs", settings.epochs);
  put("max-steps", settings.max_steps);
  put("checks", settings.checks);
  put("patience", settings.patience);
  put("rate", settings.rate);
  put("schedule", name_of(settings.schedule));
  put("hold", settings.hold);
  put("decay", settings.decay);
  put("decay-from", settings.decay_from);
  put("optimizer", name_of(settings.optimizer.kind));
  put("weight-decay", settings.optimizer.weight_decay);
  put("clip", settings.optimizer.clip);
  put("clip-mode", name_of(settings.optimizer.clip_mode));
  put("freeze", join_list(settings.optimizer.frozen));
  put("dropout", settings.dropout);
  put("init-range", settings.init_range);
  put("seed", settings.seed);
}

}  // namespace weft
