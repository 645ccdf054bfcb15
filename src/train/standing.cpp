// Where a run stands, and the schedules of its rate.
#include "train/standing.h"

#include <algorithm>
#include <cmath>

#include "ranks/checkpoint.h"

namespace weft {
namespace {

// CSLM's own two schedules have its constants.
constexpr double inverse_decay = 7e-8, least_cslm_rate = 1e-5;

template <class AnyStanding, class Visit>
void for_each_field(AnyStanding& standing, const Visit& visit) {
  visit("epoch", standing.state.epoch);
  visit("batch", standing.state.batch);
  visit("step", standing.state.step);
  visit("examples", standing.state.examples);
  visit("tally.loss", standing.state.tally.loss);
  visit("tally.counted", standing.state.tally.counted);
  visit("tally.missed", standing.state.tally.missed);
  visit("rate-cuts", standing.cuts);
  visit("checks-without-gain", standing.checks_without_gain);
  visit("best-perplexity", standing.best_perplexity);
  visit("last-perplexity", standing.last_perplexity);
  visit("seconds", standing.seconds);
}

double share_of_rate(const TrainingSettings& settings, Index epoch, int cuts) {
  switch (settings.schedule) {
    case Schedule::linear:
      return std::min(1.0, (1 - static_cast<double>(epoch - 1) / settings.epochs) / (1 - settings.hold));
    case Schedule::step: return std::pow(settings.decay, std::max<Index>(0, epoch - settings.decay_from + 1));
    default: return std::pow(settings.decay, cuts);
  }
}

}  // namespace

Standing::Standing(const TrainingSettings& settings) {
  state.seed = settings.seed;
  if (settings.schedule == Schedule::inverse) state.rate_decay = inverse_decay;
  if (settings.schedule == Schedule::inverse || settings.schedule == Schedule::recover)
    state.least_rate = std::min(least_cslm_rate, settings.rate);
}

void Standing::set_rate(const TrainingSettings& settings) {
  state.rate = settings.rate * share_of_rate(settings, state.epoch, cuts);
}

bool Standing::take_check(const TrainingSettings& settings, double perplexity) {
  const bool is_best = !has_best() || perplexity < best_perplexity;
  const bool has_stalled = state.epoch > 1 && perplexity >= last_perplexity;
  if (settings.schedule == Schedule::plateau ? has_stalled
                                             : settings.schedule == Schedule::recover && !is_best)
    ++cuts;
  checks_without_gain = is_best ? 0 : checks_without_gain + 1;
  last_perplexity = perplexity;
  if (is_best) best_perplexity = perplexity;
  return is_best;
}

void Standing::save(ModelFile& file) const {
  for_each_field(*this,
                 [&](const char* name, auto value) { file.progress[name] = fmt::format("{}", value); });
}

void Standing::load(const ModelFile& file) {
  for_each_field(*this, [&]<class Number>(const char* name, Number& value) {
    value = progress_number<Number>(file.progress, name, file.name());
  });
}

}  // namespace weft
