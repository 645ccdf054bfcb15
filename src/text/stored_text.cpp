// The ids of a language model's text.
#include "text/stored_text.h"

#include <algorithm>
#include <numeric>

#include "base/machine.h"

namespace weft {

StoredText::StoredText(IdStore blocks, std::span<const Index> line_counts, Id line_end)
    : blocks_(std::move(blocks)), lines_(std::accumulate(line_counts.begin(), line_counts.end(), Index{0})) {
  find_starts();
  Index at = 0, lines_left = line_counts.front();
  if (line_counts.size() > 1) {
    visit([&](std::span<const Id> piece) {
      for (const Id id : piece) {
        for (; lines_left == 0; lines_left = line_counts[file_ends_.size()]) file_ends_.push_back(at);
        lines_left -= id == line_end ? 1 : 0;
        ++at;
      }
    });
  }
  file_ends_.resize(line_counts.size(), size());
}

void StoredText::find_starts() {
  starts_ = {0};
  for (Index block = 0; block < blocks_.blocks(); ++block)
    starts_.push_back(starts_.back() + blocks_.size(block));
}

void StoredText::visit(TextRange range, const Visitor& take) const {
  std::vector<Id> room;
  const Index end = range.begin + range.size;
  for (Index at = range.begin; at < end;) {
    const Index block = std::upper_bound(starts_.begin(), starts_.end(), at) - starts_.begin() - 1;
    const Index count = std::min(end, starts_[block + 1]) - at;
    take(blocks_.get_part(block, at - starts_[block], count, room));
    at += count;
  }
}

void StoredText::rewrite(const std::function<void(std::span<Id> piece)>& change) {
  blocks_.rewrite([&](Index, std::vector<Id>& ids) { change(ids); });
}

void StoredText::erase_lines(std::span<const TextRange> lines) {
  blocks_.rewrite([&](Index block, std::vector<Id>& ids) {
    const auto place = [&, size = std::ssize(ids)](Index at) {
      return ids.begin() + std::clamp<Index>(at - starts_[block], 0, size);
    };
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
      if (line->begin < starts_[block + 1]) ids.erase(place(line->begin), place(line->begin + line->size));
    }
  });
  find_starts();
  Index erased = 0;
  auto line = lines.begin();
  for (Index& file_end : file_ends_) {
    for (; line != lines.end() && line->begin < file_end; ++line) erased += line->size;
    file_end -= erased;
  }
  lines_ -= std::ssize(lines);
}

void StoredText::join() {
  std::vector<Id> ids = take_ids();
  blocks_.put(0, std::move(ids));
  find_starts();
}

std::vector<Id> StoredText::take_ids() {
  require_memory(static_cast<double>(size()) * sizeof(Id), "the text", "use a part of it, or more memory");
  std::vector<Id> ids;
  ids.reserve(size());
  for (Index block = 0; block < blocks_.blocks(); ++block) {
    const std::vector<Id> piece = blocks_.take(block);
    ids.insert(ids.end(), piece.begin(), piece.end());
  }
  blocks_ = IdStore(unlimited_memory, "");
  find_starts();
  return ids;
}

}  // namespace weft
