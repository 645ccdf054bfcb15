// Word-vector training on the CPU. A thread takes a chunk, subsamples it and draws its noise into lists of
// rows, so that the kernel has only arithmetic left and can fetch rows well before it needs them.
#include "compute/skipgram.h"

#include <algorithm>
#include <optional>

#include "base/threads.h"
#include "compute/skipgram_rules.h"
#include "cpu/denormals.h"
#include "cpu/kernels.h"
#include "cpu/skipgram_inputs.h"

namespace weft {
namespace {

class Worker {
 public:
  Worker(const SkipgramTask& task, std::uint64_t key)
      : task_(task),
        key_(key),
        kernel_(kernels().skipgram),
        scratch_(task.cbow ? 2 * task.input.stride() : 0, "a thread's sums"),
        inputs_(list_length + longest_sentence) {
    if (task.parts.size() > 0) composed_.emplace(task_);
  }

  void train(Chunk chunk) {
    const FlushDenormals flush;
    chunk_ = chunk;
    subsample();
    for (int begin = 0; begin < kept_count_;) {
      int end = begin;
      while (kept_[end].word != 0 && end - begin < longest_sentence) ++end;
      if (end - begin > 1) list_sentence(begin, end - begin);
      begin = kept_[end].word == 0 ? end + 1 : end;
    }
    run_steps();
  }

  const SkipgramTally& tally() const { return tally_; }

 private:
  static constexpr int list_length = 2048;  // short enough to stay in the first-level cache

  // Leaves the kept words and sentence ends in `kept_`, and one more sentence end.
  void subsample() {
    kept_.resize(std::max<size_t>(kept_.size(), chunk_.size + 1));
    int count = 0;
    for (Index position = chunk_.begin; position < chunk_.begin + chunk_.size; ++position) {
      const bool is_kept = draw_centre(task_, key_, position, kept_[count]);
      count += static_cast<int>(is_kept) | static_cast<int>(kept_[count].word == 0);
    }
    kept_[count] = {0, 0};
    kept_count_ = count;
  }

  void list_sentence(int begin, int length) {
    const Centre* const sentence = &kept_[begin];
    const int horizon = 2 + std::min(task_.window, largest_group);
    for (int place = 0; place < length; ++place) {
      if (!chunk_.has_centre(place)) continue;
      const Context context = context_of(task_, sentence[place], place, length);
      const Id upcoming = composed_ ? 0 : kept_[std::min(begin + place + horizon, kept_count_)].word;
      if (composed_ && !composed_->covers(place, length)) {
        run_steps();
        composed_->move_to(sentence, place, length);
      }
      for (int group = 0; group < context.groups(task_.cbow); ++group) {
        list_step(sentence, context.group(task_.cbow, group), Targets(task_, key_, sentence[place], group),
                  upcoming);
        if (std::max(input_count_, target_count_) >= list_length) run_steps();
      }
    }
    if (!composed_) return;
    run_steps();
    composed_->finish(sentence);
  }

  void list_step(const Centre* sentence, Context context, const Targets& targets, Id upcoming) {
    for (int i = 0; i < context.count; ++i)
      inputs_[input_count_ + i] = composed_ ? composed_->row_of(context[i]) : sentence[context[i]].word;

    const size_t room = target_count_ + targets.size() + 2 * SkipgramSteps::look_ahead;
    if (targets_.size() < room) targets_.resize(2 * room, Target(0, false));
    int count = 0;
    for (int i = 0; i < targets.size(); ++i) {
      if (const Target target = targets[i]; target.exists()) targets_[target_count_ + count++] = target;
    }

    steps_.push_back({context.count, count, upcoming});
    input_count_ += context.count;
    target_count_ += count;
    const Index predictions = task_.cbow ? 1 : context.count;
    tally_.predictions += predictions;
    tally_.decisions += predictions * count;
  }

  void run_steps() {
    tally_.loss += kernel_(
        task_, {composed_ ? composed_->table() : task_.input, composed_ ? composed_->weights() : nullptr,
                steps_.data(), static_cast<int>(steps_.size()), inputs_.data(), targets_.data(), chunk_.rate,
                scratch_.span().raw()});
    steps_.clear();
    input_count_ = target_count_ = 0;
  }

  const SkipgramTask task_;
  const std::uint64_t key_;
  decltype(Kernels::skipgram) kernel_;
  Buffer<float> scratch_;
  std::optional<ComposedRows> composed_;
  std::vector<Centre> kept_;
  std::vector<SkipgramSteps::Step> steps_;
  std::vector<Id> inputs_;
  std::vector<Target> targets_;
  int kept_count_ = 0, input_count_ = 0, target_count_ = 0;
  Chunk chunk_{};
  SkipgramTally tally_;
};

}  // namespace

SkipgramGrain skipgram_grain() {
  return {.ids_per_chunk = 2048, .chunks_per_call = Index{256} * thread_count()};
}

SkipgramTally train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key) {
  std::vector<std::unique_ptr<Worker>> workers(thread_count());
  parallel_for(chunks.size(), [&](Index chunk, int worker) {
    if (!workers[worker]) workers[worker] = std::make_unique<Worker>(task, key);
    workers[worker]->train(chunks.raw()[chunk]);
  });
  SkipgramTally tally;
  for (const auto& worker : workers) {
    if (worker) tally += worker->tally();
  }
  return tally;
}

}  // namespace weft
