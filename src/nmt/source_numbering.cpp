// Turns the sources of a translation into a model's ids.
#include "nmt/source_numbering.h"

#include <algorithm>

#include "base/messages.h"
#include "base/numbers.h"

namespace weft {

NumberedLines SourceNumbering::number(std::span<const SourceLine> lines) {
  NumberedLines all;
  for (const SourceLine& line : lines) {
    const bool is_blank = std::ranges::all_of(line.sources, [](const Tokens& each) { return each.empty(); });
    for (int side = 0; side < model_.sources(); ++side) {
      all.add(number(line, side));
      if (!is_blank && line.sources[side].empty()) notice_absence(line.number, side);
    }
  }
  for (int side = 0; side < model_.sources(); ++side) notice_unknown_words(side);
  return all;
}

std::vector<Id> SourceNumbering::number(const SourceLine& line, int side) {
  const Language& language = model_.languages[side];
  Tokens units = language.cut(line.sources[side]);
  if (std::ssize(units) > max_input_) {
    if (warned_[side].of_lengths.insert(line.number).second)
      warn(
          "line {}: source {} has {} tokens, of which the first {} are translated; break it into sentences, "
          "or raise --max-input",
          line.number, side + 1, show_count(std::ssize(units)), show_count(max_input_));
    units.resize(max_input_);
  }
  std::vector<Id> ids = language.ids_of(units);
  sides_[side].words += std::ssize(units);
  sides_[side].unknown += std::count(ids.begin(), ids.end(), language.lexicon.unknown);
  return ids;
}

void SourceNumbering::notice_absence(Index line, int side) {
  if (model_.was_absent[side] == 0 && !std::exchange(warned_[side].of_absence, true))
    warn(
        "line {}: source {} is absent, which it never was in training; expect worse results, or train with "
        "--source-dropout",
        line, side + 1);
}

void SourceNumbering::notice_unknown_words(int side) {
  constexpr Index enough_to_tell = 20;
  const Side& own = sides_[side];
  const bool is_mostly_unknown = own.words >= enough_to_tell && 2 * own.unknown > own.words;
  if (is_mostly_unknown && !std::exchange(warned_[side].of_words, true))
    warn("the model does not know {}% of the words of source {}; check its language and tokens{}",
         100 * own.unknown / own.words, side + 1,
         sides_.size() > 1 ? ", and whether the sources are swapped" : "");
}

}  // namespace weft
