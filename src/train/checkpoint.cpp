// The file MODEL.checkpoint.
#include "train/checkpoint.h"

#include <climits>
#include <filesystem>

#include "base/call_context.h"
#include "base/machine.h"
#include "base/threads.h"
#include "dist/ranks.h"
#include "io/input_file.h"

namespace weft {
namespace {

constexpr const char* fingerprint_key = "data";

std::string mismatch_hint() {
  return fmt::format("repeat that command to resume, or add {} to discard the checkpoint",
                     option_name("restart"));
}

ModelFile open_checkpoint(const std::string& path) {
  try {
    return ModelFile::map(open_input(path), path);
  } catch (const Error& failure) {
    throw Error("{}, or add {} to discard it", failure.what(), option_name("restart"));
  }
}

// A disk may stay full for days, so only the first failure in a row is reported, and then the recovery.
void report_failure(std::string_view cause, bool failed_before) {
  if (!failed_before) warn("the checkpoint could not be updated: {}", cause);
}

bool write_or_warn(const ModelFile& file, const std::string& path, bool failed_before) {
  try {
    OutputFile out(path);
    out.reserve(file.bytes());  // rather than fill the disk under the log
    file.write(out);
    out.commit();
    if (failed_before) note("{} is being updated again", path);
    return true;
  } catch (const std::bad_alloc&) {
    report_failure("there is not enough memory to write it", failed_before);
  } catch (const std::exception& failure) {
    report_failure(failure.what(), failed_before);
  }
  return false;
}

}  // namespace

Checkpoint::Checkpoint(const OutputFile& model, bool restart) : restart_(restart) {
  if (!model.is_file() || (call_context() != nullptr && !call_context()->keeps_checkpoint)) return;
  path_ = model.name() + ".checkpoint";
  if (std::filesystem::path(path_).filename().string().size() > NAME_MAX) {
    warn("this run will keep no checkpoint, since the name of its output is too long for that suffix");
    path_.clear();
    return;
  }
  { const OutputFile trial(path_); }
  if (restart || !std::filesystem::exists(path_)) return;
  const ModelFile file = open_checkpoint(path_);
  saved_ = Header{file.options, file.progress};
  if (!saved_->progress.contains(fingerprint_key))
    throw Error("{}: this is a finished model, not a checkpoint; move it away, or add {} to discard it",
                path_, option_name("restart"));
}

void Checkpoint::check_inputs(const std::vector<std::string>& paths) const {
  std::optional<OutputFile> as_output;
  if (is_kept()) as_output.emplace(path_);
  weft::check_inputs(paths);
}

void Checkpoint::require_options(const Metadata& options) const {
  if (!saved_) return;
  // These are recorded only by a run that uses them.
  for (const char* name : {"analog", "architecture", "backoff", "precision", "warmup", "accumulate",
                           "average", "valid-metric", "shared-pieces", "variational-dropout",
                           "embedding-dropout", "weight-dropout", "class-inputs", "rare-word-decay"}) {
    if (options.contains(name) != saved_->options.contains(name))
      throw Error("{}: it is from a run with another {}; {}", path_, option_name(name), mismatch_hint());
  }
  for (const auto& [name, value] : options) {
    const auto before = saved_->options.find(name);
    if (before != saved_->options.end() && before->second != value)
      throw Error("{}: it is from a run with {}, not {}; {}", path_, option_name(name, quote(before->second)),
                  quote(value), mismatch_hint());
  }
}

std::optional<ModelFile> Checkpoint::read_saved(const std::string& fingerprint) {
  fingerprint_ = fingerprint;
  exists_ = saved_.has_value();
  if (saved_ && saved_->progress.at(fingerprint_key) != fingerprint)
    throw Error(
        "{}: it is from a run with other text, vocabulary, classes or initial weights, or whose counts "
        "outgrew another {}; {}",
        path_, option_name("memory"), mismatch_hint());
  return saved_ ? std::optional(open_checkpoint(path_)) : std::nullopt;
}

void Checkpoint::begin(bool fits_in_memory) {
  if (any_rank(is_kept() && fits_in_memory)) interruption_.emplace();
  since_save_ = {};
}

bool Checkpoint::is_due(double minutes) const {
  return is_in_use() && any_rank(Interruption::is_pending() || since_save_.seconds() >= 60 * minutes);
}

void Checkpoint::save(const std::function<ModelFile()>& snapshot) {
  wait();  // before the snapshot, so that memory never holds two
  if (!is_kept()) return;
  try {
    const auto file = std::make_shared<ModelFile>(snapshot());
    file->progress.insert(records_.begin(), records_.end());
    file->progress[fingerprint_key] = fingerprint_;
    // The snapshot is freed as soon as it is written.
    writing_ = run_async([file, path = path_, failed_before = has_failed_] {
      return write_or_warn(ModelFile(std::move(*file)), path, failed_before);
    });
  } catch (const std::bad_alloc&) {
    report_failure("there is not enough memory for a copy of the model", std::exchange(has_failed_, true));
  }
  since_save_ = {};
}

void Checkpoint::wait() {
  if (writing_.valid()) {
    has_failed_ = !writing_.get();
    exists_ = exists_ || !has_failed_;
  }
  since_save_ = {};
}

void Checkpoint::stop(std::string_view place) {
  wait();
  const std::string condition = restart_ ? fmt::format("without {} ", option_name("restart")) : "";
  const std::string next_run = exists_ ? fmt::format("{}resumes from {}", condition, path_) : "starts afresh";
  const std::string message =
      fmt::format("stopped {}{}; the same command {}", place,
                  has_failed_ ? ", but could not save the latest work" : "", next_run);
  abort_after_signal(message);
  say(message);
  interruption_->reraise();
}

// An interrupted `make` deletes the model that was just written, so a pending signal keeps the checkpoint.
void Checkpoint::finish() {
  wait();
  if (is_in_use() && agree_on_signal()) interruption_->reraise();
  std::error_code ignored;  // the model is safe, and a checkpoint that stays does no harm
  if (is_kept()) std::filesystem::remove(path_, ignored);
}

// Preparing a whole text takes up to four times its size for a while, which must fit in the process too.
Index choose_window_memory(Index tokens, Index memory, Checkpoint& checkpoint) {
  const bool fits = tokens * Index{sizeof(Id)} <= std::min(memory, usable_memory() / 4);
  Index chosen = fits ? 0 : memory;
  constexpr const char* key = "window-memory";
  if (const auto* saved = checkpoint.saved_progress())
    chosen = saved->contains(key) ? progress_number<Index>(*saved, key, checkpoint.path(), /*min=*/1024) : 0;
  broadcast(chosen);
  if (chosen > 0) checkpoint.record(key, std::to_string(chosen));
  return chosen;
}

void require_same_options(const Metadata& options) {
  std::string text;
  for (const auto& [name, value] : options) text += fmt::format("{}={}\n", name, value);
  require_same_in_all_ranks(text, "options");
}

}  // namespace weft
