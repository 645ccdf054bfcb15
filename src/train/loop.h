// The one training loop, for every network: steps, checks, the schedule, checkpoints and the model file.
#pragma once

#include "base/training_log.h"
#include "ranks/checkpoint.h"
#include "ranks/ranks.h"
#include "train/settings.h"

namespace weft {

struct Validation {
  double perplexity;
  std::string remarks;  // for the line that reports a check; empty, or begins with a comma
};

// A network with its data, as the loop sees it. Each rank has one, and calls the same methods in the same
// order. It works on its share of each batch and of the validation text.
class Trainee {
 public:
  virtual ~Trainee() = default;

  virtual const Layout& layout() const = 0;
  virtual ParameterValues& weights() = 0;
  virtual Index examples_per_epoch() const = 0;

  virtual Index batches_per_epoch(Index batch) const { return divide_up(examples_per_epoch(), batch); }
  virtual std::string name_of_examples() const { return "examples"; }

  // For a trainee whose batches the host makes: these come before each find_gradients. The first returns the
  // shape by which the step is replayed. The second is for a rehearsal, which must leave no trace.
  virtual Index prepare_batch(Index /*epoch*/, Index /*batch*/) { return 0; }
  virtual void prepare_largest_batch() {}

  // The count of that whole batch's lines, if SGD is to divide by it.
  virtual DeviceSpan<const std::int32_t> lines_of_batch() const { return {}; }

  // Sets every gradient for its share of the batch that the state points at. It is replayed, so see Replay.
  virtual DeviceSpan<const Outcome> find_gradients(StepView state, ParameterValues& gradients) = 0;

  // A rehearsal scores only as much as it takes to claim the memory that a real one needs.
  virtual Validation validate(bool is_rehearsal) = 0;

  // What to say of the training since the last check, besides its loss; empty, or begins with a comma.
  virtual std::string remark_on(const Tally& training) const = 0;

  // The model file without its weights.
  virtual ModelFile describe() const = 0;

  // What one step hands on to the next besides the weights, for a checkpoint: that of the whole batch.
  virtual std::vector<float> carried() { return {}; }
  virtual void set_carried(std::span<const float> /*values*/) {}

  // Changes whenever the data does.
  virtual std::string fingerprint() const = 0;
};

// All that a run writes. Open it before the work, so that every destination is tried first.
struct TrainingFiles {
  TrainingFiles(const std::string& model_path, const std::string& log_path, bool restart)
      : model(path_for_rank(model_path)), log(path_for_rank(log_path)), checkpoint(model, restart) {}

  OutputFile model;
  TrainingLog log;
  Checkpoint checkpoint;
};

// Goes on from the checkpoint if there is one, writes the weights of the best check, and returns its
// perplexity. SIGINT, SIGTERM and SIGHUP renew the checkpoint before they end the process.
double train_network(Trainee& trainee, const TrainingSettings& settings, TrainingFiles& files);

// Says what a run has written, and warns if a guess among this many words would be better.
void report_result(double perplexity, Index words, const TrainingFiles& files);

}  // namespace weft
