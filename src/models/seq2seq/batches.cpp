// The batches of an epoch: sorted by length, stratified by length, or cut from one stream for truncated BPTT.
#include "models/seq2seq/batches.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "base/threads.h"

namespace weft {
namespace {

// Rows that are shuffled together, and their batches.
class BatchWindow {
 public:
  // `keys` has the seed and the epoch.
  BatchWindow(std::shared_ptr<const ParallelText> text, const StepState& keys, double source_dropout)
      : text_(std::move(text)),
        order_key_(keys.key(StepState::order, keys.epoch)),
        dropout_key_(keys.key(StepState::resampling, keys.epoch)),
        threshold_(threshold_for(source_dropout)) {}

  // Sorts pools of shuffled rows by length. Each batch has lines / ranks rows, but the last what is left.
  void plan_sorted(Index count, Index lines, int ranks) {
    constexpr Index batches_in_pool = 1000;
    std::vector<std::pair<int, int>> lengths(text_->rows());
    for (Index row = 0; row < text_->rows(); ++row) {
      size_t longest_source = 0;  // the encoders run concurrently, so the longest decides
      for (int side = 0; side < text_->sources(); ++side)
        longest_source = std::max(longest_source, text_->source(row, side).size());
      lengths[row] = {static_cast<int>(text_->target(row).size()), static_cast<int>(longest_source)};
    }
    std::vector<Index> rows(text_->rows());
    std::iota(rows.begin(), rows.end(), 0);
    shuffle(std::span(rows), random_bits(order_key_, 0));
    const auto start = [&](Index batch) {
      return rows.begin() + std::min(divide_up(batch * lines, ranks), std::ssize(rows));
    };
    for (Index batch = 0; batch < count; ++batch) {
      if (batch % batches_in_pool == 0)
        std::stable_sort(start(batch), start(batch + batches_in_pool),
                         [&](Index a, Index b) { return lengths[a] < lengths[b]; });
      batches_.emplace_back(std::reverse_iterator(start(batch + 1)), std::reverse_iterator(start(batch)));
    }
    shuffle(std::span(batches_), random_bits(order_key_, 1));
  }

  // Sorts all rows by length, and deals them out in rounds, one to each batch. The rounds come in steps of
  // the golden ratio, which spreads any run of them evenly over the lengths.
  void plan_stratified(Index count) {
    std::vector<std::pair<std::uint64_t, Index>> sorted(text_->rows());
    for (Index row = 0; row < text_->rows(); ++row) sorted[row] = {sort_key(row), row};
    std::sort(sorted.rbegin(), sorted.rend());
    const Index rounds = divide_up(text_->rows(), count);
    Index stride = std::llround(0.618 * static_cast<double>(rounds));
    while (rounds > 0 && std::gcd(stride, rounds) != 1) ++stride;
    batches_.resize(count);
    for (std::vector<Index>& batch : batches_) batch.reserve(rounds);
    for (Index round = 0; round < rounds; ++round) {
      const Index first = round * stride % rounds * count;
      const std::uint64_t offset = random_bits(random_bits(order_key_, 1), round) % count;
      for (Index i = first; i < std::min(first + count, text_->rows()); ++i)
        batches_[(i + offset) % count].push_back(sorted[i].second);
    }
  }

  Minibatch take(Index batch, Id bos) const {
    Minibatch lines;
    for (const Index row : batches_[batch]) {
      for (int side = 0; side < text_->sources(); ++side) lines.sources.push_back(source(row, side));
      lines.targets.push_back(text_->target(row));
    }
    lines.first_inputs.assign(lines.targets.size(), bos);
    return lines;
  }

 private:
  // After source dropout. If all the sources would be dropped, none is.
  Sequence source(Index row, int side) const {
    const auto is_kept = [&](int which) {
      const std::uint64_t bits = random_bits(random_bits(dropout_key_, row), which);
      return !text_->source(row, which).empty() && low_half(bits) >= threshold_;
    };
    for (int other = 0; threshold_ > 0 && !is_kept(side) && other < text_->sources(); ++other) {
      if (is_kept(other)) return {};
    }
    return text_->source(row, side);
  }

  // The target's length, the sources', and random bits. The sources rise and fall by turns, so that they make
  // no jump from one target length to the next.
  std::uint64_t sort_key(Index row) const {
    constexpr std::uint64_t source_mask = (1 << 22) - 1;
    const std::uint64_t target = text_->target(row).size();
    std::uint64_t sources = 0;
    for (int side = 0; side < text_->sources(); ++side) sources += source(row, side).size();
    return target << 47 | ((target % 2 == 0 ? sources : ~sources) & source_mask) << 25 |
           random_bits(random_bits(order_key_, 0), row) >> 39;
  }

  std::shared_ptr<const ParallelText> text_;
  std::uint64_t order_key_, dropout_key_;
  std::uint32_t threshold_;
  std::vector<std::vector<Index>> batches_;
};

// An epoch is one window if the corpus is held whole. Otherwise it is a shuffle buffer: the chunks of the
// file come in a seeded order, and each rank reads its range of one window of them after another. The next
// window is prepared in the background.
class ShuffledBatches final : public Batches {
 public:
  ShuffledBatches(const ParallelCorpus& corpus, const Batching& batching, Id bos, int own_rank, int ranks)
      : corpus_(corpus),
        batching_(batching),
        bos_(bos),
        rank_(corpus.held() ? 0 : own_rank),
        ranks_(corpus.held() ? 1 : ranks),
        unit_(batching.tokens > 0 ? ParallelCorpus::Unit::target_tokens : ParallelCorpus::Unit::rows),
        batch_size_(batching.tokens > 0 ? mean_tokens() : std::min(batching.lines, corpus.rows())),
        count_(divide_up(corpus.size(unit_), batch_size_)),
        batches_in_window_(corpus.held()
                               ? count_
                               : std::max<Index>(1, std::llround(corpus.window_share() *
                                                                 static_cast<double>(ranks * count_)))),
        zeros_(longest_line()) {
    make_largest();
  }

  Index count() const override { return count_; }
  Index tokens() const override { return corpus_.tokens(corpus_.sources()); }
  bool is_sharded() const override { return ranks_ > 1; }
  const Minibatch& largest() const override { return largest_; }

  Minibatch take(Index epoch, Index batch) override {
    const WindowId wanted{epoch, batch - batch % batches_in_window_};
    if (wanted != current_id_) {
      current_.reset();
      current_ = wanted == next_id_ ? next_.get() : make_window(wanted);
      current_id_ = wanted;
      const Index next_batch = wanted.first_batch + batches_in_window_;
      next_id_ = next_batch < count_ ? WindowId{epoch, next_batch} : WindowId{epoch + 1, 0};
      next_ = run_async([this, id = next_id_] { return make_window(id); });
    }
    return current_->take(batch - wanted.first_batch, bos_);
  }

 private:
  struct WindowId {
    Index epoch = -1, first_batch = 0;
    bool operator==(const WindowId&) const = default;
  };

  // Stratified batches differ by at most the longest line, for which the mean leaves room.
  Index mean_tokens() const {
    const Index margin = std::min(corpus_.nth_longest(corpus_.sources(), 0), batching_.tokens / 16);
    return std::max(batching_.tokens - margin, divide_up(tokens(), corpus_.rows()));
  }

  Index longest_line() const {
    Index longest = 0;
    for (int side = 0; side <= corpus_.sources(); ++side)
      longest = std::max(longest, corpus_.nth_longest(side, 0));
    return longest;
  }

  // For tokens: the longest line, and then lines of a little more than the mean length.
  void make_largest() {
    const bool counts_tokens = batching_.tokens > 0;
    const Index rows = divide_up(counts_tokens ? divide_up(corpus_.rows(), count_) : batch_size_, ranks_);
    for (Index row = 0; row < rows; ++row) {
      for (int side = 0; side <= corpus_.sources(); ++side) {
        const Index length = counts_tokens && row > 0
                                 ? divide_up(corpus_.tokens(side) + corpus_.tokens(side) / 16, corpus_.rows())
                                 : corpus_.nth_longest(side, row);
        (side < corpus_.sources() ? largest_.sources : largest_.targets)
            .emplace_back(zeros_.data(), std::min(length, std::ssize(zeros_)));
      }
    }
    largest_.first_inputs.assign(rows, bos_);
  }

  // All ranks shuffle their batches alike, so the shards of a step have lines of similar length.
  BatchWindow make_window(WindowId id) const {
    const Index count = std::min(batches_in_window_, count_ - id.first_batch);
    StepState keys{.seed = batching_.seed, .epoch = id.epoch};
    std::shared_ptr<const ParallelText> text(std::shared_ptr<void>(), corpus_.held());  // owns nothing
    if (!text) {
      const Index first = id.first_batch * batch_size_,
                  size = std::min(count * batch_size_, corpus_.size(unit_) - first);
      const Index begin = size * rank_ / ranks_, end = size * (rank_ + 1) / ranks_;
      text = std::make_shared<ParallelText>(
          corpus_.read(keys.key(StepState::order, id.epoch), unit_, {first + begin, end - begin}));
      keys.seed = random_bits(keys.seed, id.first_batch);
    }
    BatchWindow window(std::move(text), keys, batching_.source_dropout);
    batching_.tokens > 0 ? window.plan_stratified(count) : window.plan_sorted(count, batch_size_, ranks_);
    return window;
  }

  const ParallelCorpus& corpus_;
  const Batching batching_;
  const Id bos_;
  const int rank_, ranks_;
  const ParallelCorpus::Unit unit_;
  const Index batch_size_, count_, batches_in_window_;
  const std::vector<Id> zeros_;
  Minibatch largest_;
  WindowId current_id_, next_id_;
  std::optional<BatchWindow> current_;
  std::future<BatchWindow> next_;  // last, so that it ends before what it uses
};

// The text is cut into equal rows, and each batch takes the next few steps of all of them.
class StreamBatches final : public Batches {
 public:
  StreamBatches(const ParallelCorpus& corpus, const Batching& batching, Id bos)
      : corpus_(corpus),
        rows_(batching.lines),
        steps_(batching.stream_steps),
        length_(corpus.tokens(0) / rows_),
        bos_(bos),
        zeros_(std::min(steps_, length_)) {
    if (length_ == 0)
      throw Error("the text has {} tokens, too few for {} rows; lower {}", show_count(corpus.tokens(0)),
                  show_count(rows_), option_name("batch"));
    largest_ = {{}, std::vector<Sequence>(rows_, zeros_), std::vector(rows_, bos_)};
  }

  Index count() const override { return divide_up(length_, steps_); }
  Index tokens() const override { return rows_ * length_; }
  const Minibatch& largest() const override { return largest_; }

  Minibatch take(Index, Index batch) override {
    const Index step = batch * steps_;
    const ParallelText* const held = corpus_.held();
    if (!held && (step < window_.begin || step >= window_.begin + window_.size)) read_window(step);
    const Sequence ids = held ? held->sides.back().all() : window_ids_;
    Minibatch lines;
    for (Index row = 0; row < rows_; ++row) {
      const Index at = held ? row * length_ + step : row * (window_.size + 1) + 1 + step - window_.begin;
      lines.targets.push_back(ids.subspan(at, std::min(steps_, length_ - step)));
      lines.first_inputs.push_back(row + step > 0 ? ids[at - 1] : bos_);
    }
    return lines;
  }

 private:
  // Of each row, the steps from this one on, after the id before them.
  void read_window(Index step) {
    const Index batches = std::llround(corpus_.window_share() * static_cast<double>(count()));
    window_ = {step, std::min(std::max<Index>(batches, 1) * steps_, length_ - step)};
    window_ids_.resize(rows_ * (window_.size + 1));
    for (Index row = 0; row < rows_; ++row) {
      const Index before = row + step > 0 ? 1 : 0;
      corpus_.read_ids(
          row * length_ + step - before,
          std::span(window_ids_).subspan(row * (window_.size + 1) + 1 - before, window_.size + before));
    }
  }

  const ParallelCorpus& corpus_;
  const Index rows_, steps_, length_;
  const Id bos_;
  const std::vector<Id> zeros_;
  Minibatch largest_;
  TextRange window_{0, 0};  // the steps that have been read from the file
  std::vector<Id> window_ids_;
};

}  // namespace

std::unique_ptr<Batches> make_batches(const ParallelCorpus& corpus, const Batching& batching, Id bos,
                                      int own_rank, int ranks) {
  if (batching.stream_steps > 0) return std::make_unique<StreamBatches>(corpus, batching, bos);
  return std::make_unique<ShuffledBatches>(corpus, batching, bos, own_rank, ranks);
}

}  // namespace weft
