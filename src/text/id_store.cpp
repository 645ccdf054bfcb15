// A text of any length as numbered blocks of ids.
#include "text/id_store.h"

#include <malloc.h>

#include <algorithm>

#include "base/machine.h"
#include "base/messages.h"
#include "base/threads.h"

namespace weft {

void IdStore::put(Index number, std::vector<Id> ids) {
  const Index size = std::ssize(ids);
  Block block{std::move(ids), size};
  std::unique_lock lock(*mutex_);
  bytes_held_ += static_cast<Index>(block.ids.capacity() * sizeof(Id));
  if (!is_spilled() && (bytes_held_ > memory_ || memory_left() < usable_memory() / 8)) spill();
  if (is_spilled()) {
    lock.unlock();
    move_to_file(block);
    lock.lock();
  }
  blocks_.resize(std::max(blocks(), number + 1));
  blocks_[number] = std::move(block);
}

Index IdStore::size() const {
  Index total = 0;
  for (const Block& block : blocks_) total += block.size;
  return total;
}

std::span<const Id> IdStore::get(Index block, std::vector<Id>& room) const {
  return get_part(block, 0, size(block), room);
}

std::span<const Id> IdStore::get_part(Index block, Index first, Index count, std::vector<Id>& room) const {
  if (!is_spilled()) return std::span(blocks_[block].ids).subspan(first, count);
  room.resize(count);
  file_->read(blocks_[block].offset + first * Index{sizeof(Id)}, std::as_writable_bytes(std::span(room)));
  return room;
}

std::vector<Id> IdStore::take(Index block) {
  if (is_spilled()) get(block, blocks_[block].ids);
  return std::exchange(blocks_[block], {}).ids;
}

void IdStore::rewrite(const std::function<void(Index block, std::vector<Id>& ids)>& change) {
  std::vector<std::vector<Id>> rooms(thread_count());
  parallel_for(blocks(), [&](Index number, int worker) {
    Block& block = blocks_[number];
    std::vector<Id>& ids = is_spilled() ? rooms[worker] : block.ids;
    get(number, ids);
    change(number, ids);
    block.size = std::ssize(ids);
    if (is_spilled()) file_->write(block.offset, std::as_bytes(std::span(ids)));
  });
}

void IdStore::spill() {
  if (is_spilled()) return;
  file_ = std::make_unique<TempFile>(temp_dir_);
  note("the text does not fit in memory, so it goes to a temporary file in {}", file_->folder());
  for (Block& block : blocks_) move_to_file(block);
  malloc_trim(0);  // or the system would go on counting the blocks
}

void IdStore::move_to_file(Block& block) {
  const std::vector<Id> ids = std::exchange(block.ids, {});
  block.offset = file_->append(std::as_bytes(std::span(ids)));
}

}  // namespace weft
