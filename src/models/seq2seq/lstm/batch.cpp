// Packs the lines of a minibatch.
#include "models/seq2seq/lstm/batch.h"

#include <algorithm>

namespace weft {
namespace {

// Fills in `side`, whose input at each position is input(line, t). Returns each line's rows, [lines, steps].
template <class Input>
std::vector<Id> pack(std::span<const Sequence> lines, Index steps, Index first_line, PackedSequences& side,
                     StagedUpload& staging, const Input& input) {
  std::vector<Id> order = first_ids(lines.size());
  std::stable_sort(order.begin(), order.end(), [&](Id a, Id b) { return lines[a].size() > lines[b].size(); });
  std::vector<Sequence> sorted(lines.size());
  std::ranges::transform(order, sorted.begin(), [&](Id line) { return lines[line]; });
  side.packing = steps > 0 ? Packing(std::ssize(lines), steps) : Packing(sorted);
  steps = side.packing.steps();

  std::vector<Id> rows(lines.size() * steps, no_word), owners(side.packing.size(), no_word),
      keys(owners.size()), line_keys = keys, words = owners;
  std::vector<Id> firsts(lines.size(), no_word), lasts = firsts;
  for (Id slot = 0; slot < std::ssize(order) && !sorted[slot].empty(); ++slot) {
    const Id owner = order[slot];
    firsts[owner] = slot;
    for (Index t = 0; t < std::ssize(sorted[slot]); ++t) {
      const Id row = lasts[owner] = rows[owner * steps + t] =
          static_cast<Id>(side.packing.step(t).first + slot);
      owners[row] = owner;
      words[row] = input(owner, t);
      keys[row] = static_cast<Id>(random_bits(first_line + owner, t) >> 33);
      line_keys[row] = keys[slot];
    }
  }
  staging.add(words, side.words);
  staging.add(owners, side.lines);
  staging.add(keys, side.dropout_keys);
  staging.add(line_keys, side.line_keys);
  staging.add(firsts, side.firsts);
  staging.add(lasts, side.lasts);
  return rows;
}

}  // namespace

Packing::Packing(Index lines, Index steps) {
  for (Index t = 0; t < steps; ++t) starts_.push_back(size() + lines);
}

// Even lines that are all empty get a step, so that no matrix is without rows.
Packing::Packing(std::span<const Sequence> lines) {
  constexpr Index row_multiple = 4;
  Index active = std::ssize(lines);
  for (Index t = 0; t < std::max<Index>(std::ssize(lines.front()), 1); ++t) {
    while (active > 1 && std::ssize(lines[active - 1]) <= t) --active;
    starts_.push_back(size() + std::min(round_up(active, row_multiple), std::ssize(lines)));
  }
}

std::vector<Packing::Link> Packing::links() const {
  std::vector<Link> runs;
  for (Index t = 1; t < steps(); ++t) {
    const RowRange later = step(t);
    if (t > 1 && step(t - 2).count == step(t - 1).count) {
      runs.back().earlier.count = runs.back().later.count += later.count;
    } else {
      runs.push_back({{starts_[t - 1], later.count}, later});
    }
  }
  return runs;
}

void SourceBatch::set(std::span<const Sequence> lines, int sources, Index steps, Index first_line) {
  width = static_cast<int>(std::max<Index>(steps, 1));
  std::vector<Id> all_lengths(lines.size());
  for (size_t i = 0; i < lines.size(); ++i)
    width = std::max(width, all_lengths[i] = static_cast<Id>(lines[i].size()));

  std::vector<Id> all_places(lines.size() * width, no_word);
  sides.resize(sources);
  for (int source = 0; source < sources; ++source) {
    std::vector<Sequence> own;
    for (size_t i = source; i < lines.size(); i += sources) own.push_back(lines[i]);
    PackedSequences& side = sides[source];
    const std::vector<Id> own_rows =
        pack(own, steps, first_line, side, staging_, [&](Id line, Index t) { return own[line][t]; });
    const auto first_row = static_cast<Id>(rows_of(source).first);
    for (size_t line = 0; line < own.size(); ++line) {
      for (size_t t = 0; t < own[line].size(); ++t)
        all_places[(line * sources + source) * width + t] =
            first_row + own_rows[line * side.packing.steps() + t];
    }
  }
  staging_.add(all_lengths, lengths);
  staging_.add(all_places, places);
  staging_.send();
}

RowRange SourceBatch::rows_of(size_t source) const {
  RowRange range;
  for (size_t i = 0; i <= source; ++i) range = {range.first + range.count, sides[i].packing.size()};
  return range;
}

void TargetBatch::set(std::span<const Sequence> lines, std::span<const Id> first_inputs, Index steps,
                      Index first_line) {
  const std::vector<Id> rows = pack(lines, steps, first_line, side, staging_, [&](Id line, Index t) {
    return t > 0 ? lines[line][t - 1] : first_inputs[line];
  });
  std::vector<Id> words(side.packing.size(), no_word);
  Id count = 0;
  for (size_t line = 0; line < lines.size(); ++line) {
    for (size_t t = 0; t < lines[line].size(); ++t)
      words[rows[line * side.packing.steps() + t]] = lines[line][t];
    count += lines[line].empty() ? 0 : 1;
  }
  staging_.add(words, targets);
  staging_.add(rows, rows_of_lines);
  staging_.add({&count, 1}, count_of_lines);
  staging_.send();
}

}  // namespace weft
