// Counts the n-grams of a text and smooths the counts, an order at a time, in sequential passes.
//
// The trie sorts n-grams by their first word and then by their suffix, which is an n-gram of the level
// before. So records that are made in the order of one level, each for a word to its left, are in the order
// of the next after one stable sort by that word. Counting does that with the text's positions, and smoothing
// with the probabilities of the suffixes. Only arrays of the vocabulary's size are accessed at random.
#include "models/ngram/kneser_ney.h"

#include <malloc.h>

#include <array>
#include <cmath>

#include "base/threads.h"
#include "models/ngram/tensor_writer.h"

namespace weft {
namespace {

// As lmplz numbers them: <unk>, these two, then the words by first appearance, then any that never appear.
constexpr Id bos_id = 1, eos_id = 2;

// The shares of the memory, as divisors. Choosing the vocabulary takes about four times its counts' memory.
constexpr Index word_counts_share = 5, text_share = 8, mapped_pages_share = 8;

struct NgramText {
  explicit NgramText(SentencesIn<StoredText> corpus) : ids(std::move(corpus.text)) {
    const WordTable& seen = corpus.vocabulary.words();
    const std::span<const Index> seen_counts = corpus.vocabulary.counts();
    for (const std::string_view word : {unknown_word, sentence_start, sentence_end}) words.insert(word);
    new_ids.resize(seen.size(), no_word);
    Index length = 1;
    ids.visit([&](std::span<const Id> chunk) {
      for (const Id id : chunk) {
        if (new_ids[id] == no_word) new_ids[id] = words.insert(seen[id]).first;
        longest_line = std::max(longest_line, ++length);
        if (id == end_id) length = 1;
      }
    });
    counts.resize(seen.size() + 1);
    for (Id id = 0; id < seen.size(); ++id) counts[words.insert(seen[id]).first] = seen_counts[id];
    counts[bos_id] = ids.lines();
    if (seen_counts[seen.find(unknown_word)] > 0)
      unknown_types = weft::unknown_types(corpus.oov_types, seen, seen_counts);
  }

  StoredText ids;
  std::vector<Id> new_ids;  // in `words`, for each of `ids`
  WordTable words;
  std::vector<Index> counts;
  Index longest_line = 0;   // with <s> and </s>
  Index unknown_types = 0;  // that <unk> stands for; 0 if no token became <unk>
};

// An n-gram's adjusted count, and whether pruning keeps it.
struct AdjustedCount {
  static AdjustedCount of(Index count, bool is_kept) { return {static_cast<Id>(is_kept ? count : ~count)}; }
  bool is_kept() const { return bits >= 0; }
  Id value() const { return is_kept() ? bits : ~bits; }

  Id bits;
};

using Discounts = std::array<double, 4>;      // for the counts 0, 1, 2, and 3 or more
using CountsOfCounts = std::array<Index, 6>;  // how many n-grams have each count; the last is for 5 or more

constexpr Discounts fallback_discounts = {0, 0.5, 1, 1.5};

std::optional<Discounts> discounts_from(const CountsOfCounts& counts) {
  const auto t = [&](int k) { return static_cast<double>(counts[k]); };
  if (t(1) == 0 || t(2) == 0 || t(3) == 0) return std::nullopt;
  const double y = t(1) / (t(1) + 2 * t(2));
  Discounts discounts{};
  for (int k = 1; k <= 3; ++k) {
    discounts[k] = k - (k + 1) * y * t(k + 1) / t(k);
    if (discounts[k] < 0 || discounts[k] > k) return std::nullopt;
  }
  return discounts;
}

// The n-grams of one order, pruned or not, in the order of the trie.
struct CountedLevel {
  RecordQueue counts;      // an AdjustedCount for each
  RecordQueue left_words;  // the distinct words before each, unless it is of the highest order
  Index kept = 0;
  Discounts discounts{};
};

// What counting and smoothing share. Divides the memory.
class Estimation {
 public:
  // The record of an n-gram that awaits smoothing: its first word, the number of its suffix's context, its
  // last word, and its suffix's probability as a double.
  static constexpr Index ngram_width = 5;

  Estimation(NgramText& text, const CorpusSource& source, int order, std::span<const Index> thresholds)
      : order_(order),
        longest_(std::min<Index>(order, text.longest_line)),
        thresholds_(thresholds),
        counts_(std::move(text.counts)) {
    // A sort holds a block of each bucket while it fills, and then a whole bucket, so both grow as a root.
    constexpr Index least_block = 1 << 10, usual_block = 1 << 12, largest_block = 1 << 18;  // in ids
    constexpr Index program_bytes = 16 << 20, bytes_per_word = 96, id_bytes = sizeof(Id);
    const Index memory = std::min<Index>(source.memory, memory_left() / 4 * 3);
    const Index tokens = text.ids.size() + text.ids.lines();
    const Index width = std::max(longest_ + 1, ngram_width);
    const Index buckets = 1 + std::llround(std::sqrt(static_cast<double>(tokens * width) / usual_block));
    bucket_size_ = divide_up(tokens, buckets);
    const Index block = std::clamp(std::min(memory / id_bytes / 64 / buckets, bucket_size_ * width / 16),
                                   least_block, largest_block);
    // Two sorts run at a time. Buckets are half full on average, or more.
    const Index sorting = 2 * (2 * buckets * block + bucket_size_ * width) * id_bytes;
    const Index vocabulary = 2 * text.words.memory() + text.words.size() * bytes_per_word;
    const Index ids = std::min(tokens * id_bytes, memory / text_share);
    const Index block_lists = 2 * tokens * (width + 2) / block * Index{sizeof(BlockPool::Block)};
    pool_.emplace(memory - program_bytes - sorting - vocabulary - ids - block_lists, block, source.temp_dir);
  }

  BlockPool& pool() { return *pool_; }
  WordSorter make_sorter(Index width) { return {*pool_, counts_, bucket_size_, width}; }

  Id words() const { return static_cast<Id>(counts_.size()); }
  Index longest() const { return longest_; }  // of the n-grams that the text has
  bool is_last(int k) const { return k + 1 == order_; }

  bool is_kept(int k, Index count) const {
    const Index threshold =
        thresholds_.empty() ? 0 : thresholds_[std::min<size_t>(k, thresholds_.size() - 1)];
    return threshold == 0 || count > threshold;
  }
  bool is_kept(Id word) const { return word <= eos_id || is_kept(0, counts_[word]); }

 private:
  int order_;
  Index longest_, bucket_size_;
  std::span<const Index> thresholds_;
  std::vector<Index> counts_;
  std::optional<BlockPool> pool_;
};

// Has a record for each occurrence of an n-gram of the level at hand: its first word, the node of its suffix,
// and the words before it, from the nearest, for the higher orders. Those before <s> mean nothing.
class NgramCounter {
 public:
  NgramCounter(Estimation& shared, StoredText text, std::span<const Id> new_ids, std::string name)
      : shared_(shared), name_(std::move(name)), occurrences_(shared.make_sorter(shared.longest() + 1)) {
    const Index before = shared.longest() - 1;
    std::vector<Id> history(1 + before, eos_id);
    const auto add = [&](Id word) {
      Id* const record = occurrences_.push(word);
      record[1] = 0;
      for (Index i = before; i > 0; --i) record[1 + i] = history[i] = history[i - 1];
      history[0] = word;
    };
    const StoredText consumed = std::move(text);
    consumed.visit([&](std::span<const Id> chunk) {
      for (const Id id : chunk) {
        if (history[0] == eos_id) add(bos_id);
        add(new_ids[id]);
      }
    });
    occurrences_.close();
  }

  // Also gives how many n-grams have each adjusted count.
  CountedLevel count_level(int k, CountsOfCounts& t, Progress& progress) {
    const Index width = occurrences_.width();
    WordSorter longer = shared_.make_sorter(std::max<Index>(width - 1, 2));
    CountedLevel level{RecordQueue(shared_.pool()), RecordQueue(shared_.pool())};
    std::vector<Node> last_followed(shared_.words(), no_node);  // by each word
    Ngram ngram, last_in_lmplz{.node = no_node};

    const auto finish_ngram = [&] {
      if (ngram.node == max_ngrams || ngram.count > max_ngrams) throw too_many(k);
      if (k == 0 && ngram.node == bos_id) ngram.count = 0;  // it is never predicted
      const bool is_kept = k == 0 ? shared_.is_kept(ngram.node) : shared_.is_kept(k, ngram.count);
      *level.counts.push() = AdjustedCount::of(ngram.adjusted(), is_kept).bits;
      level.kept += is_kept;
      ++t[std::min<Index>(ngram.adjusted(), 5)];
      if (ngram.suffix == last_in_lmplz_ && ngram.count > 0) last_in_lmplz = ngram;
      ngram = {.node = ngram.node + 1};
      if (ngram.node % (1 << 18) == 0) progress.update(k);
    };
    occurrences_.drain([&](const Id* record) {
      if (record[0] != ngram.word || record[1] != ngram.suffix) {
        if (ngram.count > 0) finish_ngram();
        while (k == 0 && ngram.node < record[0]) finish_ngram();  // a word that the text lacks
        ngram.word = record[0];
        ngram.suffix = record[1];
      }
      ++ngram.count;
      if (shared_.is_last(k) || ngram.word == bos_id) return;
      const Id left = record[2];
      Id* const next = longer.push(left);
      next[1] = ngram.node;
      std::copy(record + 3, record + width, next + 2);
      if (std::exchange(last_followed[left], ngram.node) == ngram.node) return;
      *level.left_words.push() = left;
      ++ngram.left_words;
    });
    while (ngram.count > 0 || (k == 0 && ngram.node < shared_.words())) finish_ngram();

    // lmplz takes the plain count for the n-gram that it sorts last. Without that, values differ by up to
    // 1e-3.
    --t[std::min<Index>(last_in_lmplz.adjusted(), 5)];
    ++t[std::min<Index>(last_in_lmplz.count, 5)];
    last_in_lmplz_ = last_in_lmplz.node;

    level.counts.close();
    level.left_words.close();
    longer.close();
    occurrences_ = std::move(longer);
    return level;
  }

 private:
  struct Ngram {
    // The longest n-grams, and any with <s>, keep their plain count.
    Index adjusted() const { return left_words > 0 ? left_words : count; }

    Node node = 0, suffix = no_node;
    Id word = no_word;  // the first
    Index count = 0, left_words = 0;
  };

  Error too_many(int k) const {
    return Error(
        "{}: the text has more than {} distinct {}-grams, or one as often; use a part of it, or lower {}",
        name_, show_count(max_ngrams), k + 1, option_name("order"));
  }

  Estimation& shared_;
  std::string name_;
  WordSorter occurrences_;
  Node last_in_lmplz_ = 0;  // of the level before
};

float log10_of(double value) { return value > 0 ? static_cast<float>(std::log10(value)) : -99; }

// What smoothing one level leaves for the next.
struct SmoothedLevel {
  static constexpr Id kept_flag = 1, continued_flag = 2;

  RecordQueue flags;  // for each n-gram
  Index kept;
  WordSorter longer;  // the n-grams of the next level, as Estimation::ngram_width describes them
};

// Modified Kneser-Ney. With a the adjusted count, D its discount, and h' the context h less its oldest word:
//   P(w | h) = (a(hw) - D(a(hw))) / T(h) + gamma(h) P(w | h'),   T(h) = sum over w of a(hw),
// where gamma(h), the back-off weight, is the share of T(h) that discounting and pruning have set free.
// Writes the words and probabilities of level k, and the back-off weights of their contexts.
class LevelSmoother {
 public:
  // `new_ids` numbers the words that are kept.
  LevelSmoother(Estimation& shared, int k, CountedLevel counted, SmoothedLevel shorter,
                std::span<const Id> new_ids, TensorStore& store)
      : shared_(shared),
        k_(k),
        counted_(std::move(counted)),
        shorter_(std::move(shorter)),
        result_{RecordQueue(shared.pool()), counted_.kept, shared.make_sorter(Estimation::ngram_width)},
        new_ids_(new_ids),
        starts_(store, shared.pool(), BackoffModel::tensor_name(k + 1, "starts"), shorter_.kept + 1),
        words_(store, shared.pool(), BackoffModel::tensor_name(k + 1, "words"), counted_.kept),
        probabilities_(store, shared.pool(), BackoffModel::tensor_name(k + 1, "probabilities"),
                       counted_.kept) {
    if (k > 0)
      backoffs_.emplace(store, shared.pool(), BackoffModel::tensor_name(k, "backoffs"), shorter_.kept);
  }

  // The level before the unigrams has only the empty context.
  static SmoothedLevel root(Estimation& shared) {
    SmoothedLevel level{RecordQueue(shared.pool()), 1, shared.make_sorter(Estimation::ngram_width)};
    *level.flags.push() = SmoothedLevel::kept_flag | SmoothedLevel::continued_flag;
    level.flags.close();
    return level;
  }

  SmoothedLevel smooth() && {
    starts_.push(0);
    for (Id word = 0; k_ == 0 && word < shared_.words(); ++word)
      add(word, 1.0 / static_cast<double>(counted_.kept - 1));
    Id suffix_context = no_node;
    shorter_.longer.drain([&](const Id* record) {
      if (record[0] != first_word_ || record[1] != suffix_context) finish_context();
      first_word_ = record[0];
      suffix_context = record[1];
      double probability;
      std::memcpy(&probability, record + 3, sizeof probability);
      add(record[2], probability);
    });
    finish_context();
    find_context();

    starts_.close();
    words_.close();
    probabilities_.close();
    if (backoffs_) backoffs_->close();
    result_.flags.close();
    result_.longer.close();
    return std::move(result_);
  }

 private:
  struct Continuation {
    Id word;
    AdjustedCount count;
    double shorter_probability;
  };

  void add(Id word, double shorter_probability) {
    continuations_.push_back({word, {*counted_.counts.pop()}, shorter_probability});
  }

  double retained(AdjustedCount count) const {
    return count.is_kept() ? count.value() - counted_.discounts[std::min(count.value(), 3)] : 0;
  }

  void finish_context() {
    if (continuations_.empty()) return;
    const bool is_kept = find_context();
    double total = 0, discounted = 0;
    for (const Continuation& each : continuations_) {
      total += each.count.value();
      discounted += each.count.value() - retained(each.count);
    }
    const double gamma = discounted / total;
    for (const Continuation& each : continuations_) {
      const double probability = retained(each.count) / total + gamma * each.shorter_probability;
      if (each.count.is_kept()) write_ngram(each.word, probability);
      if (!shared_.is_last(k_)) pass_on(each, probability);
    }
    if (is_kept) write_context(log10_of(gamma));
    continuations_.clear();
    ++context_;
  }

  // Goes to the next shorter n-gram that has continuations, and tells whether it is kept.
  bool find_context() {
    while (const Id* const flags = shorter_.flags.pop()) {
      const bool is_kept = (*flags & SmoothedLevel::kept_flag) != 0;
      if ((*flags & SmoothedLevel::continued_flag) != 0) return is_kept;
      if (is_kept) write_context(0);
    }
    return false;
  }

  void write_ngram(Id word, double probability) {
    words_.push(new_ids_[word]);
    probabilities_.push(word == bos_id ? 0 : std::min(log10_of(probability), 0.0F));
    ++written_;
  }

  void write_context(float backoff) {
    starts_.push(written_);
    if (backoffs_) backoffs_->push(backoff);
  }

  void pass_on(const Continuation& ngram, double probability) {
    const bool is_continued = ngram.word != eos_id && (ngram.count.value() > 0 || ngram.word == bos_id);
    *result_.flags.push() = (ngram.count.is_kept() ? SmoothedLevel::kept_flag : 0) |
                            (is_continued ? SmoothedLevel::continued_flag : 0);
    for (Id left = first_word_ == bos_id ? 0 : ngram.count.value(); left > 0; --left) {
      Id* const record = result_.longer.push(*counted_.left_words.pop());
      record[1] = context_;
      record[2] = ngram.word;
      std::memcpy(record + 3, &probability, sizeof probability);
    }
  }

  Estimation& shared_;
  int k_;
  CountedLevel counted_;
  SmoothedLevel shorter_, result_;
  std::span<const Id> new_ids_;
  TensorWriter<Node> starts_;
  TensorWriter<Id> words_;
  TensorWriter<float> probabilities_;
  std::optional<TensorWriter<float>> backoffs_;
  std::vector<Continuation> continuations_;  // of the context at hand
  Id first_word_ = no_word;                  // of that context
  Node context_ = 0, written_ = 0;
};

Discounts choose_discounts(int k, const CountsOfCounts& t, Index kept) {
  const std::optional<Discounts> found = discounts_from(t);
  if (!found)
    warn("the counts of the {}-grams give no discounts, as in a small text; using 0.5, 1 and 1.5", k + 1);
  const Discounts discounts = found.value_or(fallback_discounts);
  note("{} {}-grams, with discounts {:.6g} {:.6g} {:.6g}", show_count(kept), k + 1, discounts[1],
       discounts[2], discounts[3]);
  return discounts;
}

TensorStore estimate_tensors(const CorpusSource& source, int order, std::span<const Index> thresholds,
                             const ReadTokens& read) {
  NgramText text(read(source.memory / text_share));
  malloc_trim(0);  // or the system would go on counting the tables that chose the vocabulary
  Estimation shared(text, source, order, thresholds);

  WordTable kept_words;
  std::vector<Id> new_ids(shared.words(), no_word);
  for (Id word = 0; word < shared.words(); ++word) {
    if (shared.is_kept(word)) new_ids[word] = kept_words.insert(text.words[word]).first;
  }
  TensorStore store(BackoffModel::empty_file(kept_words, order, text.unknown_types), source.temp_dir);

  Progress progress("estimating", order, "orders");
  NgramCounter counter(shared, std::move(text.ids), text.new_ids, corpus_name(source.paths));
  SmoothedLevel smoothed = LevelSmoother::root(shared);
  std::optional<CountedLevel> counted, next;
  // A level is counted while the one before is smoothed.
  for (int k = 0; k <= order; counted = std::exchange(next, {}), ++k) {
    CountsOfCounts t{};
    parallel_for(2, [&](Index task, int) {
      if (task == 0 && k < order) next = counter.count_level(k, t, progress);
      if (task == 1 && k > 0)
        smoothed =
            LevelSmoother(shared, k - 1, std::move(*counted), std::move(smoothed), new_ids, store).smooth();
    });
    if (next) next->discounts = choose_discounts(k, t, next->kept);
  }
  return store;
}

}  // namespace

BackoffModel estimate_kneser_ney(const CorpusSource& source, int order, std::span<const Index> thresholds) {
  return estimate_kneser_ney(source, order, thresholds, [&](Index memory) {
    return store_sentences_exactly(source, source.memory / word_counts_share, memory);
  });
}

BackoffModel estimate_kneser_ney(const CorpusSource& source, int order, std::span<const Index> thresholds,
                                 const ReadTokens& read) {
  ModelFile file =
      estimate_tensors(source, order, thresholds, read).finish(source.memory / mapped_pages_share);
  malloc_trim(0);  // the blocks
  return BackoffModel(std::move(file));
}

}  // namespace weft
