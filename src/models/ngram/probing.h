// Hash tables over the n-grams of a back-off model, for a caller that asks for one word at a time. A single
// trie search is a chain of cache and TLB misses. Here a query has one for each order, and all can start as
// soon as the word's text is known: a bucket follows from the word's hash, and a state carries its back-offs.
#pragma once

#include <atomic>

#include "models/ngram/backoff_model.h"

namespace weft {

struct QueryState : NgramState {
  std::array<float, capacity> backoffs{};  // of each node
};

// Gives the scores and nodes of BackoffModel::advance.
class ProbingTables {
 public:
  // The model must fit.
  explicit ProbingTables(const BackoffModel& model);

  static bool fit(const BackoffModel& model);
  static size_t bytes_for(const BackoffModel& model);

  void prefetch(const QueryState& from, std::uint32_t word_hash) const {
    for (int k = 1; k <= from.length; ++k)
      __builtin_prefetch(tables_[k].home_of(from.nodes[k - 1], word_hash));
  }

  double advance(const QueryState& from, Id word, QueryState& to) const;

 private:
  // From the high bits of the tag down: the context's node plus 1, the word, the n-gram's node, and whether
  // it can change a later score. A free entry has the tag 0.
  struct Entry {
    std::uint64_t tag;
    float probability, backoff;
  };

  // It fills from the front, and overflows into the next.
  struct alignas(64) Bucket {
    std::array<Entry, 4> entries;
  };

  struct Table {
    Bucket* home_of(Node context, std::uint32_t word_hash) const {
      return buckets +
             (((std::uint64_t{word_hash} << 24 ^ context) * 0x9E3779B97F4A7C15 >> 32) * count >> 32);
    }
    Bucket* after(Bucket* bucket) const { return bucket + 1 == buckets + count ? buckets : bucket + 1; }

    Bucket* buckets;
    std::uint64_t count;
  };

  struct Unigram {
    std::uint32_t hash, matters;
    float probability, backoff;
  };

  std::uint64_t key_of(Node context, Id word) const {
    return static_cast<std::uint64_t>(context + 1) << word_bits_ | word;
  }
  void fill(std::span<const NgramLevel> levels, size_t k);

  int word_bits_, value_bits_;  // the second are those below the key
  std::vector<Unigram> unigrams_;
  std::array<Table, NgramState::capacity> tables_{};
  std::unique_ptr<Bucket[]> buckets_;
};

// Answers from the trie, and builds the tables once enough queries have come to pay for them. They are
// private to the process, so large and quantised models go without. Any number of threads may call it. The
// model must outlive it.
class SingleQueries {
 public:
  explicit SingleQueries(const BackoffModel& model);

  QueryState start(bool bos) const;

  void prefetch(const QueryState& from, const WordKey& word) const {
    if (const ProbingTables* const tables = ready_.load(std::memory_order_acquire))
      tables->prefetch(from, static_cast<std::uint32_t>(word.hash));
  }

  // As BackoffModel::advance.
  double advance(const QueryState& from, Id word, QueryState& to) const {
    const ProbingTables* const tables = ready_.load(std::memory_order_acquire);
    return tables != nullptr ? tables->advance(from, word, to) : advance_in_trie(from, word, to);
  }

 private:
  double advance_in_trie(const QueryState& from, Id word, QueryState& to) const;
  void set_backoffs(QueryState& state) const;

  const BackoffModel& model_;
  const bool fits_;
  mutable std::atomic<Index> queries_left_ = 0;  // until the tables are built
  mutable std::optional<ProbingTables> tables_;
  mutable std::atomic<const ProbingTables*> ready_ = nullptr;
};

}  // namespace weft
