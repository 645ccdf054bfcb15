// A key-value cache that is a tree.
#include "models/seq2seq/transformer/cache.h"

#include <algorithm>

namespace weft {

void KeyLists::clear() {
  firsts_.clear();
  ends_.clear();
  starts_.resize(1);
  listed_.clear();
}

void KeyLists::stage(StagedUpload& staging) {
  staging.add(firsts_, device_ranges_.first);
  staging.add(ends_, device_ranges_.end);
  staging.add(listed_.empty() ? std::span<const Id>() : starts_, device_starts_);
  staging.add(listed_, device_listed_);
}

void KeyLists::apply_to(MultiHeadAttention& op) const {
  op.keys = device_ranges_;
  op.list_starts = device_starts_;
  op.listed = device_listed_;
}

KeyValueCache::KeyValueCache(std::span<const Index> widths, DType dtype) : tables_(widths.size()) {
  for (size_t i = 0; i < widths.size(); ++i) tables_[i].values = tables_[i].memory(0, widths[i], dtype);
}

Id KeyValueCache::add(Id token, Id parent, Id memory) {
  if (free_.empty()) collect();
  const Id slot = free_.back();
  free_.pop_back();
  pending_.push_back(slot);
  nodes_[slot] = {.token = token,
                  .position = parent == memory ? 0 : nodes_[parent].position + 1,
                  .parent = parent,
                  .memory = memory,
                  .run = parent != no_slot && parent == slot - 1 ? nodes_[parent].run + 1 : 1};
  return slot;
}

// A good part of the slots is free afterwards, so the cost for each new slot is constant.
void KeyValueCache::collect() {
  constexpr size_t fewest_slots = 64;
  std::vector<char> is_used(nodes_.size());
  size_t used = 0;
  const auto mark = [&](Id slot) {
    for (; slot != no_slot && std::exchange(is_used[slot], 1) == 0; slot = nodes_[slot].parent) ++used;
  };
  std::ranges::for_each(pending_, mark);
  for (Id slot = 0; slot < slots(); ++slot) {
    if (handles_[slot].use_count() > 1) mark(slot);
  }
  if (4 * used >= 3 * nodes_.size()) {
    is_used.resize(std::max(fewest_slots, 3 * nodes_.size() / 2));
    while (handles_.size() < is_used.size()) handles_.push_back(std::make_shared<StateBatch>());
    nodes_.resize(is_used.size());
  }
  free_.clear();
  for (auto slot = static_cast<Id>(slots() - 1); slot >= 0; --slot) {
    if (is_used[slot] == 0) free_.push_back(slot);
  }
}

void KeyValueCache::prefer_consecutive(Index count) {
  constexpr Index most_slots_swept_for_each = 256;
  if (slots() <= most_slots_swept_for_each * count) collect();
}

// One table grows at a time, so the old ones take little memory beside the new.
std::vector<Id> KeyValueCache::take_pending() {
  const Index padding = device_is_host() ? 16 : 0;  // or one head of all rows would share a few cache sets
  std::vector<Id> taken = std::exchange(pending_, {});
  for (Table& table : tables_) {
    if (table.values.rows() == slots()) continue;
    Table larger;
    const Index width = table.values.columns();
    larger.values = larger.memory(slots(), width + padding, table.values.dtype()).columns(0, width);
    copy(table.values.span(), larger.values.span());
    table = std::move(larger);
  }
  return taken;
}

// Kernels are faster on a range than on a list. It is the row's own run, which is near those of its
// neighbours, unless there is a longer one that is worth more, such as a prompt.
void KeyValueCache::list_keys(Id slot, Index count, KeyLists& keys) const {
  constexpr Id long_run = 32;
  Id range_first = 0, range_size = 0;
  while (slot != no_slot && count > 0) {
    auto size = static_cast<Id>(std::min<Index>(count, nodes_[slot].run));
    Id first = slot - size + 1;
    count -= size;
    slot = nodes_[first].parent;
    if (range_size == 0 || size > std::max(range_size, long_run)) {
      std::swap(first, range_first);
      std::swap(size, range_size);
    }
    for (Id i = 0; i < size; ++i) keys.listed_.push_back(first + i);
  }
  keys.firsts_.push_back(range_first);
  keys.ends_.push_back(range_first + range_size);
  keys.starts_.push_back(static_cast<Id>(keys.listed_.size()));
}

}  // namespace weft
