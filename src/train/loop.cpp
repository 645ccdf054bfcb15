// The one training loop.
#include "train/loop.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/checksum.h"
#include "base/machine.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "compute/peers.h"
#include "ranks/devices.h"
#include "train/joint_update.h"
#include "train/standing.h"

namespace weft {
namespace {

constexpr const char* present_weights_prefix = "training.weights.";
constexpr const char* carried_name = "training.stream-state";

double mean_loss(const Tally& tally) {
  return tally.loss / static_cast<double>(std::max<Index>(tally.counted, 1));
}

class Loop {
 public:
  Loop(Trainee& trainee, const TrainingSettings& settings, TrainingFiles& files)
      : trainee_(trainee),
        settings_(settings),
        files_(files),
        layout_(trainee.layout()),
        weights_(trainee.weights()),
        gradients_(layout_.trained(), "the gradients"),
        best_weights_(layout_, "the best weights"),
        optimizer_(layout_, settings.optimizer),
        device_state_(1, "the state of a step"),
        standing_(settings),
        batches_(trainee.batches_per_epoch(settings.batch)),
        replay_([this] {
          const DeviceSpan<const Outcome> outcomes =
              trainee_.find_gradients(device_state_.span(), gradients_);
          if (joint_) return joint_->take(outcomes);
          optimizer_.finish_step(weights_, gradients_, outcomes, device_state_.span(),
                                 trainee_.lines_of_batch());
        }) {}

  double run() {
    const std::string fingerprint =
        trainee_.fingerprint() + Checksum().add_values(download(weights_.all())).text();
    if (devices_exchange()) join_forces(fingerprint);
    resume(fingerprint);
    claim_room();
    files_.checkpoint.begin();
    Progress progress("training", examples_left(), trainee_.name_of_examples());
    first_example_ = state().examples;
    while (!is_finished()) {
      train_until_check(progress);
      check();
      // A signal stops even a finished run, for an interrupted make deletes a model that has just appeared.
      if (!is_finished() || agree_on_signal()) save_checkpoint();
    }
    write_model();
    if (agree_on_signal()) save_checkpoint();
    files_.checkpoint.finish();
    return standing_.best_perplexity;
  }

 private:
  StepState& state() { return standing_.state; }

  // The first batch of a fresh run shows how to exchange, so that a resumed run does the same.
  void join_forces(const std::string& fingerprint) {
    require_same_options(trainee_.describe().options);
    require_same_in_all_ranks(fingerprint, "text, vocabulary, classes or start values");
    upload(std::span(&state(), 1), device_state_.span());
    trainee_.prepare_batch(state().epoch, state().batch);
    trainee_.find_gradients(device_state_.span(), gradients_);
    joint_.emplace(layout_, gradients_, optimizer_);
  }

  // The first rank reads for all, so the others need not see its disk.
  void resume(const std::string& fingerprint) {
    const std::optional<ModelFile> found = files_.checkpoint.read_found(fingerprint);
    if (!any_rank(found.has_value())) return;
    std::vector<float> carried = trainee_.carried();
    if (found) load(*found, carried);
    for (ParameterValues* values : {&best_weights_, &weights_}) broadcast_bytes(bytes_of(values->all()));
    for (ParameterValues* moments : optimizer_.all_moments()) broadcast_bytes(bytes_of(moments->all()));
    broadcast_bytes(std::as_writable_bytes(std::span(carried)));
    broadcast(standing_);
    if (!carried.empty()) trainee_.set_carried(carried);
    earlier_seconds_ = standing_.seconds;
    files_.log.keep_old_entries(state().step);
    note("going on from {} at step {}, in epoch {}", files_.checkpoint.path(), show_count(state().step),
         state().epoch);
  }

  void load(const ModelFile& file, std::span<float> carried) {
    load_values(layout_, file, best_weights_);
    load_values(layout_, file, weights_, present_weights_prefix);
    optimizer_.load(file);
    if (!carried.empty())
      std::copy_n(file.get<float>(carried_name, {std::ssize(carried)}).begin(), carried.size(),
                  carried.begin());
    standing_.load(file);
    if (state().batch >= batches_ || (is_finished() && !standing_.has_best()))
      throw file.damaged("its progress lies past the end of the run");
  }

  // What the first check or the end would need, and lose the run for want of.
  void claim_room() {
    Index bytes = 0;
    for (const Layout::Entry& entry : layout_.entries()) bytes += entry.place.size() * Index{sizeof(float)};
    const Index rest = bytes_beside_weights();
    files_.model.reserve(bytes + rest);
    trainee_.validate(/*is_rehearsal=*/true);
    upload(std::span(&state(), 1), device_state_.span());
    trainee_.prepare_largest_batch();
    trainee_.find_gradients(device_state_.span(), gradients_);
    const int copies = files_.checkpoint.is_kept() ? 2 + optimizer_.moments() : 1;
    constexpr Index buffers = 1 << 20;
    require_memory(static_cast<double>(bytes * copies + rest + buffers), "saving the model",
                   "choose smaller sizes, or allow more memory");
  }

  Index bytes_beside_weights() const {
    constexpr Index most_per_header_item = 200;
    const ModelFile file = trainee_.describe();
    const Index items = std::ssize(file.options) + std::ssize(file.tensors()) + std::ssize(layout_.entries());
    return file.bytes() + most_per_header_item * items;
  }

  Index steps_left() {
    const Index of_epochs = (settings_.epochs - state().epoch + 1) * batches_ - state().batch;
    return settings_.max_steps > 0 ? std::min(of_epochs, settings_.max_steps - state().step) : of_epochs;
  }

  Index examples_left() {
    return std::llround(static_cast<double>(steps_left()) / static_cast<double>(batches_) *
                        static_cast<double>(trainee_.examples_per_epoch()));
  }

  bool is_out_of_patience() const {
    return settings_.patience > 0 && standing_.checks_without_gain >= settings_.patience;
  }
  bool is_finished() { return steps_left() <= 0 || is_out_of_patience(); }

  // The checks divide an epoch evenly, and the last step of a run is always followed by one.
  Index steps_to_check() {
    const Index next = state().batch * settings_.checks / batches_ + 1;
    return std::min(divide_up(next * batches_, settings_.checks) - state().batch, steps_left());
  }

  void train_until_check(Progress& progress) {
    constexpr double log_seconds = 60;
    standing_.set_rate(settings_);
    upload(std::span(&state(), 1), device_state_.span());
    for (Index left = steps_to_check(); (left -= run_steps(left)) > 0;) {
      progress.update(state().examples - first_example_, mean_loss(state().tally));
      if (unlogged_seconds_ >= log_seconds) log(std::nullopt);
      if (files_.checkpoint.is_due(settings_.checkpoint_minutes)) save_checkpoint();
    }
  }

  // Runs for about a tenth of a second without waiting for the device, then looks at the state.
  Index run_steps(Index most) {
    constexpr double wanted_seconds = 0.1;
    const Index count = std::min(most, burst_), examples_before = state().examples;
    const Stopwatch clock;
    for (Index i = 0; i < count; ++i) {
      replay_(trainee_.prepare_batch(state().epoch, state().batch + i));
      if (joint_) joint_->finish_step(weights_, device_state_.span(), trainee_.lines_of_batch());
    }
    state() = download(device_state_.span())[0];
    const double seconds = agree_on_burst(clock.seconds());
    if (state().bad_step != 0)
      throw diverged(fmt::format("a value is not finite in step {}", show_count(state().bad_step)));
    unlogged_seconds_ += seconds;
    unlogged_examples_ += state().examples - examples_before;
    burst_ =
        std::clamp<Index>(std::llround(wanted_seconds / seconds * static_cast<double>(count)), 1, 4 * burst_);
    burst_ = std::min<Index>(burst_, 500);
    return count;
  }

  // Each rank has its own clock, and sees only the weights that it updates go bad.
  double agree_on_burst(double own_seconds) {
    double seconds = 0;
    for (const auto& each : gather(std::array{own_seconds, static_cast<double>(state().bad_step)})) {
      seconds = std::max(seconds, each[0]);
      const auto bad_step = static_cast<Index>(each[1]);
      if (bad_step != 0 && (state().bad_step == 0 || bad_step < state().bad_step))
        state().bad_step = bad_step;
    }
    return seconds;
  }

  void check() {
    const Validation validation = trainee_.validate(/*is_rehearsal=*/false);
    if (!std::isfinite(validation.perplexity))
      throw diverged(
          fmt::format("the validation perplexity is not finite after step {}", show_count(state().step)));
    const bool is_best = standing_.take_check(settings_, validation.perplexity);
    note("epoch {:.4g}/{}: {} {}/s, loss {:.4f}{}; validation perplexity {:.2f}{}{}",
         static_cast<double>(state().epoch - 1) +
             static_cast<double>(state().batch) / static_cast<double>(batches_),
         settings_.epochs, show_amount(speed()), trainee_.name_of_examples(), mean_loss(state().tally),
         trainee_.remark_on(state().tally), validation.perplexity, validation.remarks,
         is_best ? "" : " (no gain)");
    log(validation.perplexity);
    if (is_out_of_patience() && steps_left() > 0)
      note("stopping early after {} checks without a gain", settings_.patience);

    if (is_best) copy(weights_.all(), best_weights_.all());
    if (!is_best && settings_.schedule == Schedule::recover) copy(best_weights_.all(), weights_.all());
    state().tally = {};
    if (state().batch == batches_) {
      ++state().epoch;
      state().batch = 0;
    }
  }

  double speed() const { return static_cast<double>(unlogged_examples_) / unlogged_seconds_; }
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }

  void log(std::optional<double> perplexity) {
    files_.log.add({static_cast<int>(state().epoch), state().step, seconds(), state().present_rate(),
                    mean_loss(state().tally), speed(), perplexity});
    unlogged_seconds_ = 0;
    unlogged_examples_ = 0;
  }

  // As a model, a checkpoint shows the best weights so far. This is also where a signal takes effect.
  void save_checkpoint() {
    if (!files_.checkpoint.is_in_use()) return;
    const bool must_stop = agree_on_signal();
    const std::vector<float> carried = trainee_.carried();
    if (joint_) joint_->complete_moments();
    standing_.seconds = seconds();
    files_.checkpoint.save([&] {
      ModelFile file = trainee_.describe();
      save_values(layout_, standing_.has_best() ? best_weights_ : weights_, file);
      save_values(layout_, weights_, file, present_weights_prefix);
      optimizer_.save(file);
      if (!carried.empty()) file.add(carried_name, {std::ssize(carried)}, std::vector(carried));
      standing_.save(file);
      return file;
    });
    if (must_stop) files_.checkpoint.stop("at step " + show_count(state().step));
  }

  void write_model() {
    if (!is_first_rank()) return;
    files_.checkpoint.wait();
    files_.log.close();
    ModelFile file = trainee_.describe();
    save_values(layout_, best_weights_, file);
    file.write(files_.model);
    files_.model.commit();
  }

  Error diverged(std::string_view what) {
    Checkpoint& checkpoint = files_.checkpoint;
    checkpoint.wait();
    std::string cure = settings_.optimizer.clip > 0 ? "lower --rate or --clip" : "lower --rate or set --clip";
    if (checkpoint.exists()) cure += ", with --restart";
    if (checkpoint.exists() && standing_.has_best())
      cure += fmt::format(" ({} holds the best model so far)", checkpoint.path());
    return Error("training diverged: {}; {}", what, cure);
  }

  Trainee& trainee_;
  const TrainingSettings& settings_;
  TrainingFiles& files_;
  const Layout& layout_;
  ParameterValues &weights_, gradients_, best_weights_;
  Optimizer optimizer_;
  Buffer<StepState> device_state_;
  Standing standing_;
  const Index batches_;  // in an epoch
  std::optional<JointUpdate> joint_;
  Replay replay_;
  Stopwatch clock_;
  Index burst_ = 1, first_example_ = 0, unlogged_examples_ = 0;
  double earlier_seconds_ = 0, unlogged_seconds_ = 0;
};

}  // namespace

double train_network(Trainee& trainee, const TrainingSettings& settings, TrainingFiles& files) {
  return Loop(trainee, settings, files).run();
}

void report_result(double perplexity, Index words, const TrainingFiles& files) {
  note("{} has the best weights, with validation perplexity {:.2f}", files.model.name(), perplexity);
  if (perplexity > static_cast<double>(words))
    warn("that model is worse than guessing; lower --rate, or check the validation text");
}

}  // namespace weft
