// Texts as lines of ids.
#include "nmt/lines.h"

#include <algorithm>

#include "text/tokens.h"

namespace weft {

NumberedLines::NumberedLines(std::vector<Id> ids, Id end) : ids_(std::move(ids)) {
  for (Index at = 0; at < std::ssize(ids_); ++at) {
    if (ids_[at] == end) starts_.push_back(at + 1);
  }
}

void NumberedLines::add(Line line) {
  ids_.insert(ids_.end(), line.begin(), line.end());
  starts_.push_back(std::ssize(ids_));
}

ParallelText ParallelText::only(std::span<const Index> kept_rows) const {
  ParallelText part;
  for (const NumberedLines& side : sides) {
    NumberedLines& lines = part.sides.emplace_back();
    for (const Index row : kept_rows) lines.add(side[row]);
  }
  return part;
}

void renumber_words(std::span<Id> ids, const WordTable& from, const WordTable& to) {
  std::vector<Id> new_ids(from.size());
  for (Id id = 0; id < from.size(); ++id) new_ids[id] = to.find(from[id]);
  std::replace(new_ids.begin(), new_ids.end(), no_word, to.find(unknown_word));
  for (Id& id : ids) id = new_ids[id];
}

}  // namespace weft
