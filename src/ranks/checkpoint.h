// The file MODEL.checkpoint, from which the same command goes on after any interruption.
#pragma once

#include <functional>
#include <future>
#include <optional>
#include <string>

#include "formats/model_file.h"

namespace weft {

class Checkpoint {
 public:
  // Reads the file if there is one, unless `restart` is set. A model that goes to a pipe has no checkpoint.
  Checkpoint(const OutputFile& model, bool restart);

  bool is_kept() const { return !path_.empty(); }
  const std::string& path() const { return path_; }

  // As check_inputs, to which the checkpoint is one more output: the run replaces it and then removes it.
  void check_inputs(const std::vector<std::string>& paths) const;

  // Throws if what was found is of a run with other options.
  void require_options(const Metadata& options) const;

  // Null if nothing was found, and after take_found().
  const ModelFile* found() const { return found_ ? &*found_ : nullptr; }

  // What was found, if anything, given once. Throws if it is of a run on other data.
  std::optional<ModelFile> take_found(const std::string& fingerprint);

  // Adds this to the progress of every checkpoint that is saved.
  void record(const std::string& name, std::string value) { records_[name] = std::move(value); }

  // Calls `snapshot` now, and writes the result while the training goes on. A failure is only a warning, for
  // the run can still succeed, and the checkpoint before it is still whole.
  void save(const std::function<ModelFile()>& snapshot);

  // Waits for the writing, and tells whether the last save succeeded.
  bool wait();

  // Whether a checkpoint of this run is on the disk, as far as wait() has seen.
  bool exists() const { return exists_; }

  void remove();

 private:
  std::string path_, fingerprint_;
  Metadata records_;
  std::optional<ModelFile> found_;
  std::future<bool> writing_;
  bool exists_ = false;
};

// Together: throws unless all ranks have the same options.
void require_same_options(const Metadata& options);

}  // namespace weft
