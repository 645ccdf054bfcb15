// A key-value cache that is a tree. Each token has a slot, which is a row in every table, and points to the
// token before it. So beams, n-best lists and lattices share their prefixes, and nothing is ever reordered.
#pragma once

#include "backend/transformer.h"
#include "decode/incremental_decoder.h"
#include "nn/scratch.h"

namespace weft {

// The keys that each row of a batch sees, for MultiHeadAttention.
class KeyLists {
 public:
  void clear();

  // The device has them once `staging` is sent.
  void stage(StagedUpload& staging);
  void apply_to(MultiHeadAttention& op) const;

 private:
  friend class KeyValueCache;

  std::vector<Id> firsts_, ends_, starts_ = {0}, listed_;
  RowRanges device_ranges_;
  Ids device_starts_, device_listed_;
};

// A path from the root has the tokens of each source and then the target's. A slot is in use while a state
// refers to it or to a descendant. Slots are reclaimed by mark and sweep, so a state costs no allocation, and
// any thread may drop one at any time.
class KeyValueCache {
 public:
  static constexpr Id no_slot = -1;

  struct Node {
    Id token, position;  // in its own sequence
    Id parent;
    Id memory;  // the last slot before that sequence
    Id run;     // how many consecutive slots end the path to here
  };

  // There is a table of each width.
  KeyValueCache(std::span<const Index> widths, DType dtype);

  // Returns the slot of a token that follows `parent`, and starts a sequence if that is `memory`. The parent
  // must be in use or pending. The new slot is pending until it is taken.
  Id add(Id token, Id parent, Id memory);
  Index pending() const { return std::ssize(pending_); }

  // The slots whose rows must now be computed, parents first. This may move the tables.
  std::vector<Id> take_pending();

  // Makes it likely that the next `count` slots are consecutive, which speeds up attention to them.
  void prefer_consecutive(Index count);

  // Its row is the slot.
  DecoderState state_of(Id slot) const { return {.batch = handles_[slot], .row = slot}; }

  const Node& operator[](Id slot) const { return nodes_[slot]; }
  Index slots() const { return std::ssize(nodes_); }
  AnyMatrix table(size_t number) const { return tables_[number].values; }

  // Adds a row that sees the last `count` slots of the path that ends in `slot`, or all if there are fewer.
  void list_keys(Id slot, Index count, KeyLists& keys) const;

 private:
  struct Table {
    Scratch memory;
    AnyMatrix values;
  };

  void collect();

  std::vector<Node> nodes_;
  std::vector<std::shared_ptr<const StateBatch>> handles_;  // a slot's states share one
  std::vector<Id> free_, pending_;                          // the lowest free slot is last
  std::vector<Table> tables_;
};

}  // namespace weft
