// Skip-gram and CBOW (Mikolov et al. 2013), with negative sampling or a hierarchical softmax: one operation
// that trains on chunks of a text on the device, and the sampling rules that both backends share.
#pragma once

#include "backend/matrix.h"
#include "backend/random.h"

namespace weft {

// A row of the output embeddings, and its label in the logistic loss.
class Target {
 public:
  Target() = default;
  WEFT_FORMULA Target(std::int32_t row, bool label) : code_(2 * row + (label ? 1 : 0)) {}

  WEFT_FORMULA bool exists() const { return code_ >= 0; }
  WEFT_FORMULA std::int32_t row() const { return code_ >> 1; }
  WEFT_FORMULA bool label() const { return (code_ & 1) != 0; }

 private:
  std::int32_t code_ = -1;
};

// Rows are padded with zeros to a multiple of this many values: whole cache lines, and whole vectors.
constexpr Index skipgram_row_multiple = 16;

// A window that takes in the whole sentence.
constexpr int whole_sentence = 0;

struct SkipgramTask {
  bool cbow = false;
  int window = 5;
  int negative = 0;
  Matrix input;   // a row for each word, then those of character n-grams, if any
  Matrix output;  // a row for each word if `negative` is not 0, then one for each tree node, if any

  DeviceSpan<const Id> text;             // id 0 ends a sentence
  DeviceSpan<const std::uint32_t> keep;  // subsampling: threshold_for(probability of keeping) of each word
  DeviceSpan<const AliasSlot> noise;     // the distribution of negative samples
  DeviceSpan<const Index> path_starts;   // word w has paths[path_starts[w] .. path_starts[w + 1])
  DeviceSpan<const Target> paths;        // in the Huffman tree; both are empty without one

  // For each row, the mean number of centre words between its uses. It tells how many concurrent updates the
  // row gets, whose sum would overshoot.
  DeviceSpan<const float> input_spacing, output_spacing;

  // With character n-grams, the input of word w is the mean of the rows parts[part_starts[w] .. part_starts[w
  // + 1]), and each of them gets the mean's whole update. Both are empty without.
  DeviceSpan<const Index> part_starts{};
  DeviceSpan<const Id> parts{};

  // The ids of the whole corpus, of which `text` may be a part. It limits how much is trained at once.
  Index epoch_size = 0;
};

// A range of the text and its learning rate. No sentence crosses its ends. Several chunks may share one
// range, and then take in turn the centre words of each sentence, or on a GPU the tiles of words.
struct Chunk {
  Index begin;
  std::int32_t size;
  float rate;
  std::int32_t shard = 0, shard_count = 1;

  WEFT_FORMULA bool has_centre(int position) const {
    return shard_count == 1 || position % shard_count == shard;
  }

  // Its share of the range.
  Index words() const { return divide_up(size - shard, shard_count); }
};

struct SkipgramStats {
  double loss = 0;
  Index predictions = 0;  // of a centre word, each from one vector
  Index decisions = 0;    // of one target, each costing ln 2 before any training

  SkipgramStats& operator+=(const SkipgramStats& more) {
    loss += more.loss;
    predictions += more.predictions;
    decisions += more.decisions;
    return *this;
  }
};

// The amounts of work that suit this backend.
struct SkipgramBatching {
  Index ids_per_chunk, chunks_per_call;
  Index longest_last_chunk = 0;  // if not 0, chunks of more ids must not come last in an epoch
  Index pairs_per_id = 128;      // chunks share a range that has more pairs of centre and context words
};
SkipgramBatching skipgram_batching();

// Trains on the chunks roughly in order, many at once and without locks (Hogwild). The key fixes every draw.
SkipgramStats train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key);

// The rest is what the backends share. A step scores a few input rows against a list of targets. In skip-gram
// the inputs are a group of context words, which share their negative samples, so a step is three small
// matmuls. In CBOW the one input is the mean of the context, in which a word weighs as many rows as it is
// made of.
constexpr int max_sentence_length = 1000;  // kept words; the rest of the line starts another

// A larger context is split into groups with their own negatives, so that no target's update is too large.
constexpr int max_context_group = 10;

// A centre word, with the random bits that fix its window size and its negatives.
struct alignas(8) Centre {
  Id word;
  std::uint32_t random;
};

// The vectors of a small vocabulary span few directions, so that more of their gradients are aligned.
inline float anisotropy(const SkipgramTask& task) {
  return 1 + 3 / (1 + static_cast<float>(task.keep.size()) / 1000);
}

// For CPU threads and MPI ranks, estimates of the loss's curvature: one use moves a row by learning rate x
// curvature of the way to its optimum. They scale concurrent updates, and were tuned for the quality of the
// vectors.
inline float output_curvature(const SkipgramTask& task) { return (task.cbow ? 0.2F : 1) * anisotropy(task); }

inline float input_curvature(const SkipgramTask& task) {
  const int window = task.window == whole_sentence ? max_context_group : task.window;
  const int centres_met = 1 + (window < max_sentence_length ? window : max_sentence_length);
  return static_cast<float>(centres_met) * anisotropy(task);
}

// Centre words that are this many ids apart in a chunk have the same random bits, so a negative's row is
// loaded from memory once and then several times from the cache. Sharing among neighbours would be faster
// still, but costs analogy accuracy.
constexpr int negative_reuse_period = 128;

// For word `at` of the chunk that starts at `begin`. The low bits are its position in the period.
WEFT_FORMULA std::uint32_t random_of(std::uint64_t key, Index begin, int at) {
  const std::uint32_t position = static_cast<std::uint32_t>(at) % negative_reuse_period;
  return (high_half(random_bits(key, begin + position)) & ~(negative_reuse_period - 1U)) | position;
}

// Sets `centre` to that word, and returns whether subsampling keeps it.
WEFT_FORMULA bool draw_centre(const SkipgramTask& task, std::uint64_t key, Index begin, int at,
                              Centre& centre) {
  centre = {task.text.raw()[begin + at], random_of(key, begin, at)};
  return low_half(random_bits(key, begin + at)) <= task.keep.raw()[centre.word];
}

// Positions in a sentence: `count` of them from `first` on, skipping the centre.
struct Context {
  int first, count, centre;

  WEFT_FORMULA int operator[](int i) const { return first + i + (first + i >= centre ? 1 : 0); }

  WEFT_FORMULA int groups(bool cbow) const {
    return cbow && count > 0 ? 1 : (count + max_context_group - 1) / max_context_group;
  }

  WEFT_FORMULA Context group(bool cbow, int number) const {
    return cbow ? *this : part(number * max_context_group, max_context_group);
  }

  WEFT_FORMULA Context part(int skipped, int most) const {
    return {first + skipped, count - skipped < most ? count - skipped : most, centre};
  }
};

WEFT_FORMULA Context context_of(const SkipgramTask& task, Centre centre, int position, int sentence_length) {
  const int reach = task.window == whole_sentence ? max_sentence_length
                                                  : 1 + static_cast<int>(pick(centre.random, task.window));
  const int before = reach < position ? reach : position;
  const int after = reach < sentence_length - 1 - position ? reach : sentence_length - 1 - position;
  return {position - before, before + after, position};
}

// The targets of one step: the centre word's Huffman path, the centre word itself, then the negative samples.
class Targets {
 public:
  WEFT_FORMULA Targets(const SkipgramTask& task, std::uint64_t key, Centre centre, int group)
      : task_(task),
        key_(~key),
        first_draw_((std::uint64_t{centre.random} << 32) + std::uint64_t{1} * group * task.negative),
        word_(centre.word) {
    if (task.paths.size() == 0) return;
    const Index* const start = task.path_starts.raw() + word_;
    path_ = task.paths.raw() + start[0];
    path_length_ = static_cast<int>(start[1] - start[0]);
  }

  WEFT_FORMULA int size() const { return path_length_ + (task_.negative > 0 ? 1 + task_.negative : 0); }

  // A negative sample that is the centre word gives a target that does not exist.
  WEFT_FORMULA Target operator[](int i) const {
    if (i < path_length_) return path_[i];
    if (i == path_length_) return {word_, true};
    const Id noise = draw_negative(i - path_length_ - 1);
    return noise == word_ ? Target() : Target(noise, false);
  }

  WEFT_FORMULA Id draw_negative(int number) const { return draw(task_.noise, negative_bits(number)); }

  WEFT_FORMULA std::uint64_t negative_bits(int number) const {
    return random_bits(key_, first_draw_ + 1 + number);
  }

 private:
  const SkipgramTask& task_;
  std::uint64_t key_, first_draw_;
  Id word_;
  const Target* path_ = nullptr;
  int path_length_ = 0;
};

template <class Lane>
struct LogisticLoss {
  Lane error;  // label - sigmoid(score)
  Lane loss;   // -ln p(label)
};

// `sign` is 1 for the label 1, -1 for the label 0, and 0 for padding.
template <class Lane>
WEFT_FORMULA LogisticLoss<Lane> logistic_loss(Lane score, Lane sign) {
  const Lane margin = sign * score;
  const Lane e = exp(-abs(margin));
  const auto is_right = margin > 0.0F;
  // ln(1 + e) within 1e-5, by Abramowitz and Stegun 4.1.43. The loss is only reported, so that will do.
  const Lane log =
      e * (0.99949556F + e * (-0.49190896F + e * (0.28947478F + e * (-0.13606275F + e * 0.03215845F))));
  return {sign * divide(select(is_right, e, 1.0F), 1.0F + e),
          abs(sign) * select(is_right, log, log - margin)};
}

// The factor for the summed deltas of replicas of a row. `movement` is the fraction of the way to its optimum
// that they cover together. Up to 1 the sum is right, as if they had trained in turn. Beyond that the sum
// would overshoot and the row diverge, so it is scaled down, at most to the mean.
WEFT_FORMULA Real delta_scale(Real movement, int copies) {
  return movement <= 1 ? 1
                       : 1 / (movement < static_cast<Real>(copies) ? movement : static_cast<Real>(copies));
}

struct ReplicaSync {
  Matrix table;
  Matrix synced;  // the table at the last synchronisation
  Ids rows;       // distinct
  Matrix deltas;  // a row for each of those
};

// deltas = table - synced
void compute_deltas(const ReplicaSync& op);

// Adds the deltas, summed over the replicas and scaled by delta_scale, to `synced`, and sets the table to
// that. The movement of row i of the deltas is rate * movements[i].
void apply_deltas(const ReplicaSync& op, ConstVector movements, Real rate, int copies);

}  // namespace weft
