// Scores a text as one row.
#include "nmt/stream.h"

#include <numeric>

#include "compute/units.h"

namespace weft {

StreamScorer::StreamScorer(const TranslationModel& model)
    : model_(model), decoder_(model.network), reader_(model), run_stretch_([this] {
        decoder_.start(1);
        decoder_.begin(stretch_.side, {}, {});
        for_each_unit(MaskedCopy{decoder_.forward(), {}, out_});
        decoder_.go_on_from(stretch_.side.lasts);
      }) {
  restart();
}

void StreamScorer::restart() { fill_zero(decoder_.start(1).all.span()); }

TokenScores StreamScorer::score(Line text, const ScoreRequest& request) {
  constexpr Index longest_stretch = 256;
  const Id end = model_.target().lexicon.end;
  std::vector<Id> inputs(text.size(), model_.opener()), rows(longest_stretch);
  for (size_t at = 1; at < text.size(); ++at) {
    if (text[at - 1] != end) inputs[at] = text[at - 1];
  }
  std::iota(rows.begin(), rows.end(), 0);

  TokenScores results(std::ssize(text), request);
  for (Index first = 0; first < std::ssize(text); first += longest_stretch) {
    const Index count = std::min(longest_stretch, std::ssize(text) - first);
    // A batch reads a line's opener and then its own words, so its line is what follows the first input.
    std::vector<Id> shifted(inputs.begin() + first + 1, inputs.begin() + first + count);
    shifted.push_back(end);
    stretch_.set(std::vector<Line>{shifted}, {&inputs[first], 1});
    out_ = out_room_(count, model_.network.shape.size);
    run_stretch_(count);
    const TokenScores part =
        reader_.read(out_, std::span(rows).first(count), text.subspan(first, count), request);
    for (Index i = 0; i < count; ++i) results.copy(first + i, part, i);
  }
  return results;
}

}  // namespace weft
