// Skip-gram and CBOW on the CPU, with Hogwild updates. A thread subsamples a chunk and turns it into lists of
// row pointers, so that the kernel has only arithmetic left and can prefetch rows well ahead.
#include "backend/skipgram.h"

#include <atomic>
#include <optional>

#include "backend/cpu/skipgram_hot_rows.h"
#include "backend/cpu/work.h"

namespace weft {
namespace {

// With character n-grams a word's input is the mean of some twenty rows, and each of them gets the mean's
// whole update, so the mean moves as a single row would. A thread therefore computes it once as the word
// enters the window, trains it as a row, and adds its delta to those rows once as the word leaves.
class SubwordMeanRows {
 public:
  explicit SubwordMeanRows(const SkipgramTask& task)
      : task_(task),
        kernels_(kernels()),
        reach_(task.window == whole_sentence ? max_sentence_length
                                             : std::min(task.window, max_sentence_length)),
        capacity_(static_cast<int>(
            std::bit_ceil<unsigned>(std::min(2 * reach_ + centres_per_move, max_sentence_length)))),
        means_(2 * task.input.stride() * capacity_, "a thread's words"),
        weights_(capacity_) {}

  float* row_of(int position) { return means_.span().raw() + slot_of(position) * task_.input.stride(); }

  // The number of rows that it is the mean of.
  float weight_of(int position) const { return weights_[slot_of(position)]; }

  // Asked once for each centre: whether move_to must come before it.
  bool must_move(int position, int length) {
    return ++centres_since_move_ > centres_per_move || std::min(position + reach_ + 1, length) > end_;
  }

  // Computes the means of all words that this centre and a few more can reach. Earlier steps must have run.
  void move_to(const Centre* sentence, int position, int length) {
    // In a wide window many words would delay large deltas to the same n-grams, whose sum overshoots.
    if (reach_ > centres_per_move) finish(sentence);
    centres_since_move_ = 1;
    for (; first_ < std::min(position - reach_, end_); ++first_) leave(sentence, first_);
    if (first_ < position - reach_)
      first_ = end_ = position - reach_;  // other chunks have the centres between
    for (const int wanted = std::min(position + reach_ + centres_per_move, length); end_ < wanted; ++end_)
      enter(sentence, end_);
  }

  // Sets `row` to the word's input.
  void compose(Id word, float* row) {
    kernels_.average_rows(list_parts(word, parts_), {}, task_.input.stride(), row);
  }

  // Writes back the remaining deltas, so that another sentence can begin.
  void finish(const Centre* sentence) {
    for (; first_ < end_; ++first_) leave(sentence, first_);
    first_ = end_ = 0;
  }

 private:
  static constexpr int centres_per_move = 16;  // their rows are still in the cache when they leave

  int slot_of(int position) const { return position & (capacity_ - 1); }
  float* on_entry(int position) { return row_of(position) + means_.size() / 2; }

  RowList list_parts(Id word, std::vector<float*>& list) const {
    const Index* const start = task_.part_starts.raw() + word;
    list.resize(start[1] - start[0]);
    std::transform(task_.parts.raw() + start[0], task_.parts.raw() + start[1], list.begin(),
                   [table = task_.input](Id row) { return table.raw(row); });
    return {list.data(), std::ssize(list)};
  }

  // A sentence is followed by at least its end, so there is always a next word to prefetch.
  void enter(const Centre* sentence, int position) {
    const RowList parts = list_parts(sentence[position].word, parts_);
    kernels_.average_rows(parts, list_parts(sentence[position + 1].word, next_parts_), task_.input.stride(),
                          row_of(position));
    std::copy_n(row_of(position), task_.input.stride(), on_entry(position));
    weights_[slot_of(position)] = static_cast<float>(parts.size());
  }

  void leave(const Centre* sentence, int position) {
    kernels_.spread_delta(on_entry(position), row_of(position), task_.input.stride(),
                          list_parts(sentence[position].word, parts_));
  }

  const SkipgramTask& task_;
  const Kernels& kernels_;
  const int reach_, capacity_;
  Buffer<float> means_;  // as they are, and again as they were on entry
  std::vector<float*> parts_, next_parts_;
  std::vector<float> weights_;
  int first_ = 0, end_ = 0;  // the positions that have a row
  int centres_since_move_ = 0;
};

class Worker {
 public:
  Worker(const SkipgramTask& task, std::uint64_t key, int threads)
      : task_(task),
        key_(key),
        threads_(threads),
        kernel_(kernels().skipgram),
        scratch_(task.cbow ? 2 * task.input.stride() : 0, "a thread's sums"),
        output_(task.output, task.output_spacing, output_curvature(task), threads,
                hot_output_limits(task, threads)),
        input_(task.input, task.input_spacing, input_curvature(task), threads,
               hot_input_limits(task, threads)),
        negative_copies_(threads > 1 && task.negative > 0 ? copied_negative_floats / task.output.stride() : 0,
                         task.output.stride()),
        inputs_(list_length + max_sentence_length),
        weights_(inputs_.size()) {
    if (task.parts.size() > 0) subword_means_.emplace(task_);
    sample_ = Buffer<float>((subword_means_ ? 1 + sample_size : 1) * task.input.stride(),
                            "a thread's sample of rows");
  }

  void train(Chunk chunk) {
    const FlushDenormals flush;
    const Index earlier_decisions = stats_.decisions;
    chunk_ = chunk;
    subsample();
    draw_negatives();
    for (int begin = 0; begin < kept_count_;) {
      int end = begin;
      while (kept_[end].word != 0 && end - begin < max_sentence_length) ++end;
      if (end - begin > 1) list_sentence(begin, end - begin);
      begin = kept_[end].word == 0 ? end + 1 : end;
    }
    run_steps();
    negative_copies_.write_back();
    const Index centres = divide_up(kept_count_, chunk.shard_count);
    merge_hot_inputs(centres, stats_.decisions - earlier_decisions);
    unmerged_centres_ += centres;
  }

  // A sample of the last chunk's inputs tells how far to scale the updates of the hot output rows down.
  void merge_hot_outputs() {
    const Index centres = std::exchange(unmerged_centres_, 0);
    const Index predictions = stats_.predictions - std::exchange(merged_predictions_, stats_.predictions);
    if (output_.empty() || centres == 0) return;
    constexpr float curvature = 0.03F;     // of a prediction, for inputs of variance 1; tuned
    constexpr float cbow_variance = 0.3F;  // of a mean of context words, against that of one
    const Index stride = task_.input.stride();
    float* const direction = sample_.span().raw();
    const int count = std::clamp(kept_count_, 2, sample_size);
    for (int i = 0; i < count; ++i) {
      const Id word = kept_[i * kept_count_ / count].word;
      inputs_[i] = subword_means_ ? direction + (1 + i) * stride : input_[word];
      if (subword_means_) subword_means_->compose(word, inputs_[i]);
    }
    const float variance =
        kernels().measure_rows({inputs_.data(), count}, stride, direction) * (task_.cbow ? cbow_variance : 1);
    output_.merge(centres, chunk_.rate, direction,
                  curvature * variance * static_cast<float>(predictions) / static_cast<float>(centres));
  }

  const SkipgramStats& stats() const { return stats_; }

 private:
  static constexpr int list_length = 8192;  // the rows of a list's first steps are not prefetched
  static constexpr int sample_size = 48;
  static constexpr Index copied_negative_floats = 1 << 16;

  struct Negative {
    Id word;
    float* row;
  };

  // After every chunk, since staler updates need more scaling down, which costs analogy accuracy.
  void merge_hot_inputs(Index centres, Index decisions) {
    if (input_.empty() || decisions == 0) return;
    const float curvature = task_.cbow ? 0.25F : 0.1F;  // with less, words that occur together overshoot
    float* const direction = sample_.span().raw();
    const RowList sample{targets_.data(), std::min<Index>(std::ssize(targets_), sample_size)};
    const float variance = kernels().measure_rows(sample, task_.output.stride(), direction);
    input_.merge(centres, chunk_.rate, direction,
                 curvature * variance * static_cast<float>(decisions) / static_cast<float>(centres));
  }

  // Leaves the kept words and EOS tokens in `kept_`, and a context group's worth of EOS after them.
  void subsample() {
    constexpr int look_ahead = 64;
    const Chunk chunk = chunk_;
    const Id* const text = task_.text.raw() + chunk.begin;
    kept_.resize(std::max<size_t>(kept_.size(), chunk.size + max_context_group));
    int count = 0;
    for (int at = 0; at < chunk.size; ++at) {
      __builtin_prefetch(task_.keep.raw() + text[std::min(at + look_ahead, chunk.size - 1)]);
      Centre centre{};
      const bool is_kept = draw_centre(task_, key_, chunk.begin, at, centre);
      kept_[count] = centre;
      count += static_cast<int>(is_kept) | static_cast<int>(centre.word == 0);
    }
    std::fill_n(&kept_[count], max_context_group, Centre{});
    kept_count_ = count;
    kept_rows_.resize(kept_.size());
    for (int i = 0; i < count; ++i) kept_rows_[i] = input_[kept_[i].word];
  }

  // For the first group of each centre, which is mostly its only one. The embeddings have pushed the alias
  // table and the spacings out of the cache, so each loop prefetches what the next one reads.
  void draw_negatives() {
    const int positions = std::min(chunk_.size, negative_reuse_period), count = task_.negative;
    negative_bits_.resize(Index{positions} * count);
    for (int at = 0; at < positions; ++at) {
      const Targets targets(task_, key_, {0, random_of(key_, chunk_.begin, at)}, 0);
      for (int i = 0; i < count; ++i) {
        const std::uint64_t bits = targets.negative_bits(i);
        __builtin_prefetch(task_.noise.raw() + pick_slot(task_.noise, bits));
        negative_bits_[Index{at} * count + i] = bits;
      }
    }
    negatives_.resize(negative_bits_.size());
    std::ranges::transform(negative_bits_, negatives_.begin(), [&](std::uint64_t bits) {
      const Id word = draw(task_.noise, bits);
      __builtin_prefetch(task_.output_spacing.raw() + word);
      return Negative{word, output_[word]};
    });
    if (threads_ > 1 && chunk_.size >= 4 * negative_reuse_period) copy_negatives();
  }

  // Copies a negative sample if other threads are likely to draw it too, unless the sum of all their updates
  // would overshoot.
  void copy_negatives() {
    constexpr float spacing_per_thread = 256;
    const float max_spacing = spacing_per_thread * competing_threads(threads_);
    const float min_spacing =
        2 * static_cast<float>(threads_ * kept_count_) * chunk_.rate * output_curvature(task_);
    for (auto& [word, row] : negatives_) {
      const float spacing = task_.output_spacing.raw()[word];
      if (spacing > min_spacing && spacing < max_spacing && !output_.has(word))
        row = negative_copies_.add(row);
    }
    negative_copies_.copy_in();
  }

  void list_sentence(int begin, int length) {
    const Centre* const sentence = &kept_[begin];
    for (int position = 0; position < length; ++position) {
      if (!chunk_.has_centre(position)) continue;
      if (subword_means_ && subword_means_->must_move(position, length)) {
        run_steps();
        subword_means_->move_to(sentence, position, length);
      }
      if (task_.paths.size() > 0) prefetch_paths(begin + position);
      const Context context = context_of(task_, sentence[position], position, length);
      const float* const centre =
          subword_means_ ? subword_means_->row_of(position) : kept_rows_[begin + position];
      for (int group = 0; group < context.groups(task_.cbow); ++group) {
        const int inputs = list_inputs(sentence, context.group(task_.cbow, group));
        const int targets = list_targets(sentence[position], group);
        steps_.push_back({inputs, targets, centre});
        const Index predictions = task_.cbow ? 1 : inputs;
        stats_.predictions += predictions;
        stats_.decisions += predictions * targets;
        if (std::max(input_count_, target_count_) >= list_length) run_steps();
      }
    }
    if (!subword_means_) return;
    run_steps();
    subword_means_->finish(sentence);
  }

  // Finding a later word's path takes two cache misses, one after the other. Unless it is inlined, g++ drops
  // a function that only prefetches.
  WEFT_FORMULA void prefetch_paths(int at) const {
    constexpr int look_ahead = 16;
    const auto start_of = [&](int later) {
      return task_.path_starts.raw() + kept_[std::min(later, kept_count_)].word;
    };
    __builtin_prefetch(start_of(at + 2 * look_ahead));
    const Index* const start = start_of(at + look_ahead);
    __builtin_prefetch(task_.paths.raw() + start[0]);
    __builtin_prefetch(task_.paths.raw() + start[1]);
  }

  int list_inputs(const Centre* sentence, Context context) {
    float** const rows = &inputs_[input_count_];
    if (subword_means_) {
      for (int i = 0; i < context.count; ++i) {
        rows[i] = subword_means_->row_of(context[i]);
        weights_[input_count_ + i] = subword_means_->weight_of(context[i]);
      }
    } else {
      // Listing too many costs less than mispredicting the end of the loop.
      for (int i = 0; i < std::max(context.count, max_context_group); ++i)
        rows[i] = kept_rows_[sentence - kept_.data() + context[i]];
    }
    input_count_ += context.count;
    return context.count;
  }

  // Lists those of the `Targets` that exist.
  int list_targets(Centre centre, int group) {
    const Targets targets(task_, key_, centre, group);
    const size_t capacity = target_count_ + targets.size() + SkipgramSteps::look_ahead;
    if (targets_.size() < capacity) {
      targets_.resize(2 * capacity, task_.output.raw());
      signs_.resize(targets_.size());
    }
    float** const rows = &targets_[target_count_];
    float* const signs = &signs_[target_count_];
    int count = 0;
    for (; count < targets.size() - task_.negative; ++count) {
      rows[count] = output_[targets[count].row()];
      signs[count] = static_cast<float>(2 * static_cast<int>(targets[count].label()) - 1);
    }
    const Index first_drawn = Index{centre.random % negative_reuse_period} * task_.negative;
    for (int i = 0; i < task_.negative; ++i) {
      const Id word = group == 0 ? negatives_[first_drawn + i].word : targets.draw_negative(i);
      rows[count] = group == 0 ? negatives_[first_drawn + i].row : output_[word];
      signs[count] = -1;
      count += static_cast<int>(word != centre.word);
    }
    target_count_ += count;
    return count;
  }

  void run_steps() {
    stats_.loss += kernel_(task_, {steps_.data(), static_cast<int>(steps_.size()), inputs_.data(),
                                   subword_means_ ? weights_.data() : nullptr, targets_.data(), signs_.data(),
                                   chunk_.rate, scratch_.span().raw()});
    steps_.clear();
    input_count_ = target_count_ = 0;
  }

  const SkipgramTask task_;
  const std::uint64_t key_;
  const int threads_;
  decltype(Kernels::skipgram) kernel_;
  Buffer<float> scratch_;
  Buffer<float> sample_;  // the direction of a sample's mean, then any composed inputs
  HotRows output_, input_;
  NegativeSampleCopies negative_copies_;

  std::optional<SubwordMeanRows> subword_means_;
  std::vector<Centre> kept_;
  std::vector<std::uint64_t> negative_bits_;
  std::vector<Negative> negatives_;
  std::vector<SkipgramSteps::Step> steps_;
  std::vector<float*> inputs_, targets_, kept_rows_;
  std::vector<float> weights_, signs_;
  int kept_count_ = 0, input_count_ = 0, target_count_ = 0;
  Index unmerged_centres_ = 0, merged_predictions_ = 0;
  Chunk chunk_{};
  SkipgramStats stats_;
};

// Calls body(i, row of the table, synced row) for each listed row i.
template <class Body>
void for_each_delta(const ReplicaSync& op, const Body& body) {
  constexpr Index look_ahead = 6, values_per_line = 64 / sizeof(Real);
  for_each_row(op.rows.size(), op.table.columns(), [&](Index i) {
    const Id row = op.rows.raw()[i], later = op.rows.raw()[std::min(i + look_ahead, op.rows.size() - 1)];
    for (Index column = 0; column < op.table.columns(); column += values_per_line) {
      __builtin_prefetch(op.table.raw(later) + column);
      __builtin_prefetch(op.synced.raw(later) + column);
    }
    body(i, op.table.raw(row), op.synced.raw(row));
  });
}

}  // namespace

// Threads merge their hot rows between chunks, so many threads need shorter ones.
SkipgramBatching skipgram_batching() {
  return {.ids_per_chunk = std::clamp(32768 / thread_count(), 512, 2048),
          .chunks_per_call = Index{256} * thread_count()};
}

SkipgramStats train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key) {
  // A short text gets fewer threads and more merges, so that only a small part of it is ever in flight.
  constexpr Index ids_per_thread = 32768;
  const auto threads =
      static_cast<int>(std::clamp<Index>(task.epoch_size / ids_per_thread, 1, thread_count()));
  const int chunks_per_merge = task.epoch_size > 8 * ids_per_thread * threads ? 2 : 1;
  std::vector<SkipgramStats> thread_stats(threads);
  std::atomic<Index> next_chunk = 0;
  parallel_for(threads, [&](Index thread, int) {
    Worker worker(task, key, threads);
    for (Index done = 1, chunk = next_chunk++; chunk < chunks.size(); ++done, chunk = next_chunk++) {
      worker.train(chunks.raw()[chunk]);
      if (done % chunks_per_merge == 0) worker.merge_hot_outputs();
    }
    worker.merge_hot_outputs();
    thread_stats[thread] = worker.stats();
  });
  SkipgramStats stats;
  for (const SkipgramStats& each : thread_stats) stats += each;
  return stats;
}

void compute_deltas(const ReplicaSync& op) {
  const auto add_scaled = kernels().add_scaled;
  for_each_delta(op, [&](Index i, const Real* row, const Real* synced) {
    std::copy_n(row, op.table.columns(), op.deltas.raw(i));
    add_scaled(synced, -1, op.deltas.raw(i), op.table.columns());
  });
}

void apply_deltas(const ReplicaSync& op, ConstVector movements, Real rate, int copies) {
  const auto add_scaled = kernels().add_scaled;
  for_each_delta(op, [&](Index i, Real* row, Real* synced) {
    add_scaled(op.deltas.raw(i), delta_scale(rate * movements.raw()[i], copies), synced, op.table.columns());
    std::copy_n(synced, op.table.columns(), row);
  });
}

}  // namespace weft
