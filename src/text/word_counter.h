// Adds up the word counts of many blocks, from many threads, within a limit on memory.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "text/scan.h"
#include "text/vocabulary.h"

namespace weft {

// A word's final id is known only at the end, so until then it has a serial number, with 0 for </s>.
// Counts are exact while they fit in `memory`. Past that the rarest words are forgotten along the way.
class WordCounter {
 public:
  explicit WordCounter(Index memory) : memory_(memory) {}

  // Returns the serial number of each of the block's words. Safe to call from several threads.
  std::vector<Id> add(const ScannedBlock& block);

  // Whether no word has been forgotten so far.
  bool is_exact() const { return is_exact_; }

  // Warns if words were forgotten.
  Vocabulary vocabulary(VocabularyLimits limits) const;

  // For each serial number, the id in the vocabulary or no_word.
  std::vector<Id> final_ids(const Vocabulary& vocabulary) const;

 private:
  struct Entry {
    Index count;
    Index first_seen;  // the block's number, then the word's id in that block
    Id serial;
  };

  // Threads rarely want the same shard at the same time.
  struct alignas(64) Shard {
    std::mutex mutex;
    WordTable words;
    std::vector<Entry> entries;
    Index highest_forgotten = 0;
  };

  static constexpr int shard_bits = 6, shard_count = 1 << shard_bits;

  void forget_rarer_half(Shard& shard);

  Index memory_;
  std::array<Shard, shard_count> shards_;
  std::atomic<Index> line_ends_ = 0, next_serial_ = 1;
  std::atomic<bool> is_exact_ = true;
};

}  // namespace weft
