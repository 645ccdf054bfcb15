// The file MODEL.checkpoint, from which the same command resumes after any interruption. Signals are deferred
// until it is saved. Only rank 0 has the file.
#pragma once

#include <functional>
#include <future>

#include "base/logging.h"
#include "base/strings.h"
#include "io/interruption.h"
#include "io/model_file.h"

namespace weft {

class Checkpoint {
 public:
  // Checks the file if there is one, unless `restart` is set. A model that goes to a pipe has no checkpoint.
  Checkpoint(const OutputFile& model, bool restart);

  bool is_kept() const { return !path_.empty(); }
  const std::string& path() const { return path_; }

  // ---- Before training

  // As check_inputs, with the checkpoint as one more output: the run replaces it and then removes it.
  void check_inputs(const std::vector<std::string>& paths) const;

  // Throws if the saved checkpoint is from a run with other options.
  void require_options(const Metadata& options) const;

  // Null if there is no checkpoint to resume from.
  const Metadata* saved_options() const { return saved_ ? &saved_->options : nullptr; }
  const Metadata* saved_progress() const { return saved_ ? &saved_->progress : nullptr; }

  // The whole saved checkpoint, if any. Throws if it is from a run on other data.
  std::optional<ModelFile> read_saved(const std::string& fingerprint);

  // Adds this to the progress of every checkpoint that is saved.
  void record(const std::string& name, std::string value) { records_[name] = std::move(value); }

  // Collective. If the run keeps a checkpoint, SIGINT, SIGTERM and SIGHUP are deferred to stop() or finish()
  // from now on. It keeps none unless a snapshot fits in memory.
  void begin(bool fits_in_memory = true);

  // ---- During training

  // The same in all ranks.
  bool is_in_use() const { return interruption_.has_value(); }

  // Collective: whether a signal is pending, or the last save is so many minutes old.
  bool is_due(double minutes) const;

  // Calls `snapshot` now, and writes the result in the background. A failure is only a warning, since the run
  // can still succeed and the previous checkpoint is intact.
  void save(const std::function<ModelFile()>& snapshot);

  // Waits for the background write.
  void wait();

  // Whether a checkpoint of this run is on the disk, as far as wait() has seen.
  bool exists() const { return exists_; }

  // Collective, after agree_on_signal() and save(): exits by that signal, or aborts a job of several ranks.
  // `place` is as "at step 5".
  [[noreturn]] void stop(std::string_view place);

  // Collective, once the model is written: removes the file, unless a signal is pending.
  void finish();

 private:
  // The tensors are read only by read_saved(). Held while the text is prepared, they could make a resumed
  // run need more memory than a fresh one.
  struct Header {
    Metadata options, progress;
  };

  std::string path_, fingerprint_;
  bool restart_;
  Metadata records_;
  std::optional<Header> saved_;
  std::optional<Interruption> interruption_;
  Stopwatch since_save_;
  std::future<bool> writing_;
  bool exists_ = false, has_failed_ = false;  // has_failed_ is of the last save
};

// A number from the progress of the checkpoint at `path`. Throws if it is missing or less than `min`.
template <class Number>
Number progress_number(const Metadata& progress, const std::string& name, std::string_view path,
                       Number min = 0) {
  const auto found = progress.find(name);
  const Number value = found == progress.end() ? -1 : parse_number<Number>(found->second).value_or(-1);
  if (value < min) throw damaged_model(path, fmt::format("its progress has no valid '{}'", name));
  return value;
}

// Collective: 0 if a text of so many tokens can be held whole, and otherwise the memory for windows of it.
// Checkpoints record it, and a resumed run keeps what it began with.
Index choose_window_memory(Index tokens, Index memory, Checkpoint& checkpoint);

// Collective: throws unless all ranks have the same options.
void require_same_options(const Metadata& options);

}  // namespace weft
