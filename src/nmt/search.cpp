// Beam search. The device finds the best few words for each hypothesis, and the host keeps the beams.
#include "nmt/search.h"

#include <cmath>
#include <numeric>

#include "compute/units.h"

namespace weft {
namespace {

// </s> is offered apart from the others. Pieces can spell anything, so they need no <unk>, and must not end
// the line.
std::vector<Real> bans_of(const Language& target, bool bans_unknown) {
  const Lexicon& lexicon = target.lexicon;
  std::vector<Real> bans(lexicon.start);
  bans[lexicon.end] = -INFINITY;
  if (bans_unknown || target.pieces) bans[lexicon.unknown] = -INFINITY;
  for (const char* byte : {"<0x00>", "<0x0A>", "<0x0D>"}) {
    if (target.pieces) bans[lexicon.id_of(byte)] = -INFINITY;
  }
  return bans;
}

}  // namespace

BeamSearch::BeamSearch(const Ensemble& models, SearchSettings settings)
    : settings_(std::move(settings)),
      bans_(bans_of(models.front()->target(), settings_.bans_unknown), "the search") {
  std::vector<double>& mix = settings_.mix;
  mix.resize(models.size(), 1);
  const double total = std::accumulate(mix.begin(), mix.end(), 0.0);
  for (double& weight : mix) weight /= total;
  members_.reserve(models.size());
  for (const auto& model : models)
    members_.push_back({*model, Stepper(model->network), make_output_layer(model->network.output)});
}

std::vector<std::vector<Hypothesis>> BeamSearch::translate(std::span<const std::vector<Line>> sources) {
  const size_t sides = members_.front().model.sources();
  std::vector<Index> lengths(sources.front().size() / sides);
  for (size_t i = 0; i < members_.size(); ++i) {
    members_[i].stepper.begin(sources[i]);
    for (size_t at = 0; at < sources[i].size(); ++at)
      lengths[at / sides] = std::max(lengths[at / sides], std::ssize(sources[i][at]) - 1);
  }

  std::vector<Beam> beams;
  Branches branches;
  for (Id line = 0; line < std::ssize(lengths); ++line) {
    beams.emplace_back(settings_, lengths[line]);
    branches.add(line, members_.front().model.opener(), no_word);
  }
  while (branches.size() > 0) {
    Offers offers = find_offers(branches);
    if (settings_.aligns) offers.aligned = align(branches, sources.front());
    Branches next;
    for (Id row = 0; row < branches.size();) {
      const Id line = branches.lines[row],
               first_row = std::exchange(row, row + static_cast<Id>(beams[line].live()));
      beams[line].extend(offers, first_row, line, next);
    }
    branches = std::move(next);
  }
  std::vector<std::vector<Hypothesis>> results(beams.size());
  std::transform(beams.begin(), beams.end(), results.begin(),
                 [](Beam& beam) { return beam.take_finished(); });
  return results;
}

Offers BeamSearch::find_offers(const Branches& branches) {
  std::vector<ConstMatrix> scores;
  for (Member& each : members_)
    scores.push_back(each.output->score_all(each.model.network.values, each.stepper.step(branches)));
  const Index count = std::min<Index>(settings_.beam, bans_.size());
  candidates_.choose(mixed(scores), bans_.span(), count,
                     std::vector(branches.size(), members_.front().model.target().lexicon.end));

  Offers offers;
  offers.per_row = count + 1;
  for (const ConstMatrix& own : scores) offers.of_models.push_back(candidates_.scores_in(own));
  offers.words = candidates_.words();
  for (size_t offer = 0; offer < offers.words.size(); ++offer) offers.scores.push_back(mixed(offers, offer));
  if (std::any_of(offers.scores.begin(), offers.scores.end(),
                  [](double score) { return !std::isfinite(score); }))
    throw Error("a model gives scores that are not finite; train it again, with a lower --rate");
  return offers;
}

// Only for choosing among a row's words: a mean is left as a probability.
ConstMatrix BeamSearch::mixed(std::span<const ConstMatrix> scores) {
  if (scores.size() == 1) return scores.front();
  const Matrix total = mix_room_(scores.front().rows(), scores.front().columns());
  for (size_t i = 0; i < scores.size(); ++i) {
    for_each_unit(WeightedShare{scores[i], static_cast<Real>(settings_.mix[i]),
                                settings_.ensembling == Ensembling::mean, total,
                                i == 0 ? Write::set : Write::add});
  }
  return total;
}

double BeamSearch::mixed(const Offers& offers, size_t offer) const {
  if (members_.size() == 1) return offers.of_models.front()[offer];
  const bool is_mean = settings_.ensembling == Ensembling::mean;
  double total = 0;
  for (size_t i = 0; i < members_.size(); ++i) {
    const double score = offers.of_models[i][offer];
    total += settings_.mix[i] * (is_mean ? std::exp(score) : score);
  }
  return is_mean ? std::log(std::max(total, std::numeric_limits<double>::min())) : total;
}

std::vector<Id> BeamSearch::align(const Branches& branches, std::span<const Line> sources) const {
  const Index sides = members_.front().model.sources();
  std::vector<std::vector<Real>> weights;
  for (const Member& each : members_) weights.push_back(download(each.stepper.attention_weights()));

  std::vector<Id> aligned;
  for (Index row = 0; row < branches.size(); ++row) {
    const std::span<const Line> own = sources.subspan(branches.lines[row] * sides, sides);
    const Index side =
        std::find_if(own.begin(), own.end(), [](Line line) { return !line.empty(); }) - own.begin();
    std::vector<Real> sums(own[side].size() - 1);
    for (const std::vector<Real>& all : weights) {
      const Index width = std::ssize(all) / (branches.size() * sides);
      std::transform(sums.begin(), sums.end(), all.begin() + (row * sides + side) * width, sums.begin(),
                     std::plus());
    }
    aligned.push_back(static_cast<Id>(std::max_element(sums.begin(), sums.end()) - sums.begin()));
  }
  return aligned;
}

}  // namespace weft
