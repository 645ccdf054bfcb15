// Counts the words of a given table, exactly and from many threads.
#pragma once

#include <atomic>
#include <vector>

#include "text/scan.h"

namespace weft {

class KnownWords {
 public:
  explicit KnownWords(const WordTable& words) : words_(words), counts_(words.size()) {}

  // Returns the id of each of the block's words, or no_word.
  std::vector<Id> add(const ScannedBlock& block) {
    std::vector<Id> ids(block.words.size());
    for (Id id = 0; id < block.words.size(); ++id) {
      ids[id] = words_.find(block.words[id]);
      if (ids[id] != no_word) counts_[ids[id]] += block.counts[id];
    }
    return ids;
  }

  std::vector<Index> counts() const { return {counts_.begin(), counts_.end()}; }

 private:
  const WordTable& words_;
  std::vector<std::atomic<Index>> counts_;
};

}  // namespace weft
