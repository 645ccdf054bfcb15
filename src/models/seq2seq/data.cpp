// Parallel text as ids, and a minibatch of it.
#include "models/seq2seq/data.h"

namespace weft {

Sequences::Sequences(std::vector<Id> ids, Id end) : ids_(std::move(ids)) {
  for (Index at = 0; at < std::ssize(ids_); ++at) {
    if (ids_[at] == end) starts_.push_back(at + 1);
  }
}

std::vector<Sequence> Sequences::as_sources() const {
  std::vector<Sequence> lines(size());
  for (Index i = 0; i < size(); ++i) lines[i] = as_source((*this)[i]);
  return lines;
}

void Minibatch::keep(RowRange rows, int sources_of_row) {
  const auto cut = [&](auto& items, Index each) {
    items.resize((rows.first + rows.count) * each);
    items.erase(items.begin(), items.begin() + rows.first * each);
  };
  cut(sources, sources_of_row);
  cut(targets, 1);
  cut(first_inputs, 1);
}

}  // namespace weft
