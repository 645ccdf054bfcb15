// The texts of a training run.
#include "cslm/data.h"

#include <algorithm>

#include "train/hold_out.h"

namespace weft {

std::vector<Id> hold_out(NumberedText& text, Id end, std::uint64_t key) {
  const HoldOut choice(std::count(text.ids.begin(), text.ids.end(), end), key, "--valid");
  std::vector<Id> held;
  Index read = 0, kept = 0, line = 0;
  for (Index& file_end : text.file_ends) {
    while (read < file_end) {
      const bool is_held = choice.takes(line++);
      for (Id id = no_word; id != end;)
        (is_held ? held.emplace_back() : text.ids[kept++]) = id = text.ids[read++];
    }
    file_end = kept;
  }
  text.ids.resize(kept);
  return held;
}

std::vector<CorpusShare> share_out(const NumberedText& text, std::span<const double> weights) {
  constexpr double past_rounding = 1 + 1e-15;  // so that 0.29 of 100 is 29
  std::vector<CorpusShare> shares;
  Index begin = 0;
  for (size_t file = 0; file < text.file_ends.size(); begin = text.file_ends[file++]) {
    const Index size = text.file_ends[file] - begin;
    const double weight = weights.empty() ? 1 : weights[file];
    const auto taken = static_cast<Index>(static_cast<double>(size) * weight * past_rounding);
    if (taken > 0) shares.push_back({begin, size, taken});
  }
  if (shares.empty())
    throw Error("an epoch would have no examples; give more text, or raise --corpus-weights");
  return shares;
}

}  // namespace weft
