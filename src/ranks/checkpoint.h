// The file MODEL.checkpoint, from which the same command goes on after any interruption, and the signals that
// wait for it. Only the first rank has the file.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "base/interruption.h"
#include "base/numbers.h"
#include "base/stopwatch.h"
#include "formats/model_file.h"

namespace weft {

class Checkpoint {
 public:
  // Checks the file if there is one, unless `restart` is set. A model that goes to a pipe has no checkpoint.
  Checkpoint(const OutputFile& model, bool restart);

  bool is_kept() const { return !path_.empty(); }
  const std::string& path() const { return path_; }

  // ---- Before the training

  // As check_inputs, to which the checkpoint is one more output: the run replaces it and then removes it.
  void check_inputs(const std::vector<std::string>& paths) const;

  // Throws if what was found is of a run with other options.
  void require_options(const Metadata& options) const;

  // Null if nothing was found.
  const Metadata* found_options() const { return found_ ? &found_->options : nullptr; }
  const Metadata* found_progress() const { return found_ ? &found_->progress : nullptr; }

  // All of what was found, if anything. Throws if it is of a run on other data.
  std::optional<ModelFile> read_found(const std::string& fingerprint);

  // Adds this to the progress of every checkpoint that is saved.
  void record(const std::string& name, std::string value) { records_[name] = std::move(value); }

  // Together. If the run keeps a checkpoint, SIGINT, SIGTERM and SIGHUP wait for stop() or finish() from now
  // on. Without `has_room` in memory it keeps none.
  void begin(bool has_room = true);

  // ---- During it

  // The same in all ranks.
  bool is_in_use() const { return interruption_.has_value(); }

  // Together: whether a signal is waiting, or the last save is so long ago.
  bool is_due(double minutes) const;

  // Calls `snapshot` now, and writes the result while the training goes on. A failure is only a warning, for
  // the run can still succeed, and the checkpoint before it is still whole.
  void save(const std::function<ModelFile()>& snapshot);

  // Until the writing has ended.
  void wait();

  // Whether a checkpoint of this run is on the disk, as far as wait() has seen.
  bool exists() const { return exists_; }

  // Together, after agree_on_signal() and save(): ends the process by that signal. `place` is as "at step 5".
  [[noreturn]] void stop(std::string_view place);

  // Together, when the model has appeared: removes the file, unless a signal is waiting.
  void finish();

 private:
  // The tensors are read only when they are wanted. Held beside the preparation of the text, they could keep
  // a run from going on within the memory in which it began.
  struct Found {
    Metadata options, progress;
  };

  std::string path_, fingerprint_;
  bool restart_;
  Metadata records_;
  std::optional<Found> found_;
  std::optional<Interruption> interruption_;
  Stopwatch since_save_;
  std::future<bool> writing_;
  bool exists_ = false, has_failed_ = false;  // the second is of the last save
};

// A number from the progress of the checkpoint at `path`. Throws if it is missing or less than `least`.
template <class Number>
Number progress_number(const Metadata& progress, const std::string& name, std::string_view path,
                       Number least = 0) {
  const auto found = progress.find(name);
  const Number value = found == progress.end() ? -1 : parse_number<Number>(found->second).value_or(-1);
  if (value < least) throw damaged_model(path, fmt::format("its progress has no sound '{}'", name));
  return value;
}

// Together: throws unless all ranks have the same options.
void require_same_options(const Metadata& options);

}  // namespace weft
