// The hypotheses of one line during a search.
#include "nmt/beam.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace weft {
namespace {

constexpr double ratio_rounding = 1e-9;  // so that 0.29 of 100 is 29, from either side

struct Extension {
  double score;
  Index parent;
  Id word;
  Index offer;

  bool operator<(const Extension& other) const {
    return std::tuple(-score, parent, word) < std::tuple(-other.score, other.parent, other.word);
  }
};

}  // namespace

Beam::Beam(const SearchSettings& settings, Index source_length, Id space)
    : settings_(settings),
      space_(space),
      longest_(static_cast<size_t>(settings.max_ratio * static_cast<double>(source_length) + ratio_rounding) +
               10),
      shortest_(std::clamp<size_t>(
          static_cast<size_t>(
              std::ceil(settings.min_ratio * static_cast<double>(source_length) - ratio_rounding)),
          1, longest_)),
      live_{{{}, {}, std::vector<double>(settings.mix.size())}} {}

void Beam::extend(const Offers& offers, Id first_row, Id line, Branches& next) {
  const auto is_end = [&](Index offer) { return offer % offers.per_row == offers.per_row - 1; };
  std::vector<Extension> ways;
  for (Index parent = 0; parent < live(); ++parent) {
    const size_t length = live_[parent].words.size();
    const bool is_blank = length == 1 && live_[parent].words.front() == space_;
    const Index first = (first_row + parent) * offers.per_row;
    for (Index offer = first; offer < first + offers.per_row; ++offer) {
      if (is_blank && (is_end(offer) || offers.words[offer] == space_)) continue;
      if (offers.words[offer] != no_word && (is_end(offer) ? length >= shortest_ : length < longest_))
        ways.push_back({live_[parent].score + offers.scores[offer], parent, offers.words[offer], offer});
    }
  }
  const auto kept = ways.begin() + std::min(std::ssize(ways), settings_.beam - std::ssize(finished_));
  std::partial_sort(ways.begin(), kept, ways.end());

  const std::vector<Hypothesis> parents = std::exchange(live_, {});
  for (const Extension& way : std::span(ways.begin(), kept)) {
    Hypothesis longer = parents[way.parent];
    longer.score = way.score;
    for (size_t model = 0; model < longer.of_models.size(); ++model)
      longer.of_models[model] += offers.of_models[model][way.offer];
    if (is_end(way.offer)) {
      finish(std::move(longer));
      continue;
    }
    longer.words.push_back(way.word);
    if (settings_.aligns) longer.aligned.push_back(offers.aligned[first_row + way.parent]);
    live_.push_back(std::move(longer));
    next.add(line, way.word, static_cast<Id>(first_row + way.parent));
  }
}

void Beam::finish(Hypothesis hypothesis) {
  const auto length = static_cast<double>(hypothesis.words.size() + 1);
  hypothesis.score =
      (hypothesis.score + settings_.word_bonus * length) / std::pow(length, settings_.length_penalty);
  finished_.push_back(std::move(hypothesis));
}

std::vector<Hypothesis> Beam::take_finished() {
  std::stable_sort(finished_.begin(), finished_.end(),
                   [](const Hypothesis& a, const Hypothesis& b) { return a.score > b.score; });
  return std::move(finished_);
}

}  // namespace weft
