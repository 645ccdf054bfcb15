// The schedules of the rate, patience, and what a checkpoint keeps of them.
#include "train/standing.h"

#include "support/files.h"

namespace weft {
namespace {

auto are_near(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-12), values);
}

TrainingSettings with_schedule(Schedule schedule) {
  TrainingSettings settings;
  settings.rate = 1;
  settings.schedule = schedule;
  return settings;
}

// The rate of each epoch, in a run whose epochs end with these perplexities.
std::vector<double> rates_of(TrainingSettings settings, const std::vector<double>& perplexities) {
  settings.epochs = static_cast<int>(perplexities.size());
  Standing standing(settings);
  std::vector<double> rates;
  for (const double perplexity : perplexities) {
    standing.set_rate(settings);
    rates.push_back(standing.state.present_rate());
    standing.take_check(settings, perplexity);
    ++standing.state.epoch;
  }
  return rates;
}

// The third check is worse; the fourth is better than that, but not the best; the fifth equals the fourth.
const std::vector<double> bumpy = {9, 5, 7, 6, 6, 4};

TEST(Schedules, LinearHoldsAndThenFallsEvenly) {
  TrainingSettings settings = with_schedule(Schedule::linear);
  settings.hold = 1.0 / 3;
  EXPECT_THAT(rates_of(settings, bumpy), are_near({1, 1, 1, 0.75, 0.5, 0.25}));
  settings.hold = 0;
  EXPECT_THAT(rates_of(settings, {4, 3, 2, 1}), are_near({1, 0.75, 0.5, 0.25}));
  settings.hold = 1;
  EXPECT_THAT(rates_of(settings, {3, 2, 1}), are_near({1, 1, 1}));
}

TEST(Schedules, StepCutsInEveryEpochFromTheGivenOne) {
  TrainingSettings settings = with_schedule(Schedule::step);
  settings.decay = 0.1;
  settings.decay_from = 4;
  EXPECT_THAT(rates_of(settings, bumpy), are_near({1, 1, 1, 0.1, 0.01, 0.001}));
}

TEST(Schedules, PlateauCutsWhenACheckDoesNotBeatTheOneBefore) {
  EXPECT_THAT(rates_of(with_schedule(Schedule::plateau), bumpy), are_near({1, 1, 1, 0.5, 0.5, 0.25}));
}

TEST(Schedules, PlateauWaitsForTheSecondEpoch) {
  const TrainingSettings settings = with_schedule(Schedule::plateau);
  Standing standing(settings);
  for (const double perplexity : bumpy) standing.take_check(settings, perplexity);
  standing.set_rate(settings);
  EXPECT_EQ(standing.state.present_rate(), 1);
}

TEST(Schedules, RecoverCutsWhenACheckDoesNotBeatTheBestDownToAFloor) {
  TrainingSettings settings = with_schedule(Schedule::recover);
  EXPECT_THAT(rates_of(settings, bumpy), are_near({1, 1, 1, 0.5, 0.25, 0.125}));
  settings.rate = 3e-5;
  EXPECT_THAT(rates_of(settings, bumpy), are_near({3e-5, 3e-5, 3e-5, 1.5e-5, 1e-5, 1e-5}));
}

TEST(Schedules, InverseFallsWithTheExamplesDownToAFloor) {
  const TrainingSettings settings = with_schedule(Schedule::inverse);
  Standing standing(settings);
  standing.set_rate(settings);
  standing.state.examples = 100'000'000;
  EXPECT_DOUBLE_EQ(standing.state.present_rate(), 1.0 / 8);
  standing.state.examples *= 1'000'000;
  EXPECT_DOUBLE_EQ(standing.state.present_rate(), 1e-5);
}

TEST(Patience, CountsTheChecksSinceTheBest) {
  const TrainingSettings settings;
  Standing standing(settings);
  std::vector<int> counts;
  for (const double perplexity : {9, 5, 7, 6, 5, 4}) {
    const bool is_best = standing.take_check(settings, perplexity);
    EXPECT_EQ(is_best, standing.checks_without_gain == 0);
    counts.push_back(standing.checks_without_gain);
  }
  EXPECT_THAT(counts, ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_EQ(standing.best_perplexity, 4);
}

TEST(Standing, ComesBackFromACheckpointExactlyOrNotAtAll) {
  const TrainingSettings settings = with_schedule(Schedule::recover);
  Standing before(settings), after(settings);
  before.state.examples = (Index{1} << 53) + 1;  // which no double holds
  before.take_check(settings, 100.0 / 3);
  before.take_check(settings, 200.0 / 3);
  ModelFile file("test");
  before.save(file);
  after.load(file);
  EXPECT_EQ(after.state.examples, before.state.examples);
  EXPECT_EQ(after.best_perplexity, 100.0 / 3);
  EXPECT_EQ(after.last_perplexity, 200.0 / 3);
  EXPECT_EQ(after.cuts, 1);
  EXPECT_EQ(after.checks_without_gain, 1);

  file.progress["step"] = "-1";
  EXPECT_THAT(error_of([&] { after.load(file); }), HasSubstr("'step'"));
  file.progress.erase("epoch");
  EXPECT_THAT(error_of([&] { after.load(file); }), HasSubstr("'epoch'"));
}

}  // namespace
}  // namespace weft
