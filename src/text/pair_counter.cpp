// Counts the adjacent words of a text. Pairs are dealt out by their hash to shards, and within a shard to
// slices. A shard that runs out of room gives up its last slices, and a later pass counts those.
#include "text/pair_counter.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/messages.h"
#include "base/numbers.h"
#include "text/word_at.h"

namespace weft {
namespace {

constexpr int pair_shard_bits = 6, pair_shards = 1 << pair_shard_bits;
constexpr Index all_slices = Index{1} << (32 - pair_shard_bits);

class alignas(64) PairShard {
 public:
  static size_t number_of(WordPair pair) { return pair.hash() >> (64 - pair_shard_bits); }

  void add(std::span<const WordPair> pairs, Index most_room) {
    constexpr size_t ahead = 8;
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < pairs.size(); ++i) {
      if (i + ahead < pairs.size()) table_.prefetch(pairs[i + ahead]);
      while (table_.is_full()) make_room(most_room);
      if (is_wanted(pairs[i])) table_.add(pairs[i], 1);
    }
  }

  // Hands on what was counted, and returns how many slices are left.
  Index end_pass(const std::function<void(WordPair, Index)>& take) {
    std::exchange(table_, PairTable(least_room)).for_each(take);
    first_slice_ = std::exchange(end_slice_, all_slices);
    return all_slices - first_slice_;
  }

 private:
  static constexpr Index least_room = 256;

  bool is_wanted(WordPair pair) const {
    const auto slice = static_cast<Index>(pair.hash() >> 32) % all_slices;
    return slice >= first_slice_ && slice < end_slice_;
  }

  void make_room(Index most_room) {
    const Index room = std::max(table_.room(), std::min(2 * table_.room(), most_room));
    if (room == table_.room()) end_slice_ -= divide_up(end_slice_ - first_slice_, 4);
    std::exchange(table_, PairTable(room)).for_each([&](WordPair pair, Index count) {
      if (is_wanted(pair)) table_.add(pair, count);
    });
  }

  std::mutex mutex_;
  PairTable table_{least_room};
  Index first_slice_ = 0, end_slice_ = all_slices;
};

using PairsByShard = std::array<std::vector<WordPair>, pair_shards>;

PairsByShard pairs_in(TextBlock& block, const WordTable& words) {
  PairsByShard pairs;
  Id before = words.find(block.token_before);
  const auto take_token = [&](const WordKey& token) {
    const WordPair pair{before, words.find(token)};
    if (pair.first != no_word && pair.second != no_word) pairs[PairShard::number_of(pair)].push_back(pair);
    before = pair.second;
  };
  walk_tokens(block.text, take_token, [&] { before = no_word; });
  return pairs;
}

}  // namespace

void count_pairs(RereadableText& text, const WordTable& words, Index memory,
                 const std::function<void(WordPair pair, Index count)>& take) {
  const Index most_room = std::min(memory / pair_shards / PairTable::bytes_per_pair, PairTable::most_room);
  std::array<PairShard, pair_shards> shards;
  for (bool is_first = true;; is_first = false) {
    TextBlocks blocks = text.pass("counting pairs", block_size_within(memory));
    for_each_block(blocks, [&](TextBlock& block, int) {
      const PairsByShard pairs = pairs_in(block, words);
      for (int turn = 0; turn < pair_shards; ++turn) {
        const Index which = (turn + block.number * 11) % pair_shards;  // blocks start apart, not in a queue
        shards[which].add(pairs[which], most_room);
      }
    });
    Index slices_left = 0;
    for (PairShard& shard : shards) slices_left = std::max(slices_left, shard.end_pass(take));
    if (slices_left == 0) return;
    if (is_first) {
      note("the pairs do not fit in memory, so counting them takes about {} passes; more --memory saves some",
           divide_up(all_slices, all_slices - slices_left));
    }
  }
}

}  // namespace weft
