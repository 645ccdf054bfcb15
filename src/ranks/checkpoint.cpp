// The file MODEL.checkpoint.
#include "ranks/checkpoint.h"

#include <climits>
#include <filesystem>

#include "base/input_file.h"
#include "base/messages.h"
#include "ranks/ranks.h"

namespace weft {
namespace {

constexpr const char* fingerprint_key = "data";
constexpr std::string_view mismatch_cure =
    "repeat that command to go on, or add --restart to discard the checkpoint";

bool write_or_warn(const ModelFile& file, const std::string& path) {
  try {
    OutputFile out(path);
    file.write(out);
    out.commit();
    return true;
  } catch (const std::exception& failure) {
    warn("the checkpoint could not be renewed: {}", failure.what());
    return false;
  }
}

}  // namespace

Checkpoint::Checkpoint(const OutputFile& model, bool restart) {
  if (!model.is_file()) return;
  path_ = model.name() + ".checkpoint";
  if (std::filesystem::path(path_).filename().string().size() > NAME_MAX) {
    warn("this run will keep no checkpoint, since the name of its output leaves no room for that ending");
    path_.clear();
    return;
  }
  { const OutputFile trial(path_); }
  if (restart || !std::filesystem::exists(path_)) return;
  try {
    found_ = ModelFile::read(path_);
  } catch (const Error& failure) {
    throw Error("{}, or add --restart to discard it", failure.what());
  }
  if (!found_->progress.contains(fingerprint_key))
    throw Error(
        "{}: this is a finished model, not a checkpoint; move it away, or add --restart to discard it",
        path_);
}

void Checkpoint::check_inputs(const std::vector<std::string>& paths) const {
  std::optional<OutputFile> as_output;
  if (is_kept()) as_output.emplace(path_);
  weft::check_inputs(paths);
}

void Checkpoint::require_options(const Metadata& options) const {
  if (!found_) return;
  for (const char* name : {"analog", "backoff"}) {
    if (options.contains(name) != found_->options.contains(name))
      throw Error("{}: it is from a run with another --{}; {}", path_, name, mismatch_cure);
  }
  for (const auto& [name, value] : options) {
    const auto before = found_->options.find(name);
    if (before != found_->options.end() && before->second != value)
      throw Error("{}: it is from a run with --{} {}, not {}; {}", path_, name, quote(before->second),
                  quote(value), mismatch_cure);
  }
}

std::optional<ModelFile> Checkpoint::take_found(const std::string& fingerprint) {
  fingerprint_ = fingerprint;
  exists_ = found_.has_value();
  if (found_ && found_->progress.at(fingerprint_key) != fingerprint)
    throw Error(
        "{}: it is from a run with other text, vocabulary, classes or start values, or whose counts outgrew "
        "another --memory; {}",
        path_, mismatch_cure);
  return std::exchange(found_, std::nullopt);
}

void Checkpoint::save(const std::function<ModelFile()>& snapshot) {
  if (!is_kept()) return;
  wait();  // before the snapshot, so that memory never holds two
  std::shared_ptr<ModelFile> file;
  try {
    file = std::make_shared<ModelFile>(snapshot());
  } catch (const std::bad_alloc&) {
    return warn("the checkpoint could not be renewed: there is not enough memory for a copy of the model");
  }
  file->progress.insert(records_.begin(), records_.end());
  file->progress[fingerprint_key] = fingerprint_;
  // The copy goes as soon as it is written. Where no thread can be had, that happens now.
  const auto write = [file = std::move(file), path = path_] {
    return write_or_warn(ModelFile(std::move(*file)), path);
  };
  writing_ = std::async(std::launch::async | std::launch::deferred, write);
  if (writing_.wait_for(std::chrono::seconds(0)) == std::future_status::deferred) writing_.wait();
}

bool Checkpoint::wait() {
  const bool succeeded = writing_.valid() && writing_.get();
  exists_ = exists_ || succeeded;
  return succeeded;
}

void Checkpoint::remove() {
  wait();
  std::error_code ignored;  // the model is safe, and a checkpoint that stays does no harm
  if (is_kept()) std::filesystem::remove(path_, ignored);
}

void require_same_options(const Metadata& options) {
  std::string spelled;
  for (const auto& [name, value] : options) spelled += fmt::format("{}={}\n", name, value);
  require_same_in_all_ranks(spelled, "options");
}

}  // namespace weft
