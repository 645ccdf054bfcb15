// The learning-rate schedules, patience, and what a checkpoint keeps of them.
#include "train/trainer_state.h"

#include "support/files.h"

namespace weft {
namespace {

auto are_near(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-12), values);
}

TrainingSettings with_schedule(Schedule schedule) {
  TrainingSettings settings;
  settings.learning_rate = 1;
  settings.schedule = schedule;
  return settings;
}

// The learning rate of each epoch, in a run whose epochs end with these perplexities.
std::vector<double> rates_of(TrainingSettings settings, const std::vector<double>& perplexities) {
  settings.epochs = static_cast<int>(perplexities.size());
  TrainerState state(settings);
  std::vector<double> rates;
  for (const double perplexity : perplexities) {
    state.update_learning_rate(settings);
    rates.push_back(state.step_state.current_rate());
    state.record_validation(settings, perplexity);
    ++state.step_state.epoch;
  }
  return rates;
}

// The third validation is worse; the fourth is better than that, but not the best; the fifth equals the
// fourth.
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

TEST(Schedules, StepDecaysInEveryEpochFromTheGivenOne) {
  TrainingSettings settings = with_schedule(Schedule::step);
  settings.decay = 0.1;
  settings.decay_from = 4;
  EXPECT_THAT(rates_of(settings, bumpy), are_near({1, 1, 1, 0.1, 0.01, 0.001}));
}

TEST(Schedules, PlateauDecaysWhenAValidationDoesNotBeatTheOneBefore) {
  EXPECT_THAT(rates_of(with_schedule(Schedule::plateau), bumpy), are_near({1, 1, 1, 0.5, 0.5, 0.25}));
}

TEST(Schedules, PlateauWaitsForTheSecondEpoch) {
  const TrainingSettings settings = with_schedule(Schedule::plateau);
  TrainerState state(settings);
  for (const double perplexity : bumpy) state.record_validation(settings, perplexity);
  state.update_learning_rate(settings);
  EXPECT_EQ(state.step_state.current_rate(), 1);
}

TEST(Schedules, RecoverDecaysWhenAValidationDoesNotBeatTheBestDownToAFloor) {
  TrainingSettings settings = with_schedule(Schedule::recover);
  EXPECT_THAT(rates_of(settings, bumpy), are_near({1, 1, 1, 0.5, 0.25, 0.125}));
  settings.learning_rate = 3e-5;
  EXPECT_THAT(rates_of(settings, bumpy), are_near({3e-5, 3e-5, 3e-5, 1.5e-5, 1e-5, 1e-5}));
}

TEST(Schedules, InverseFallsWithTheExamplesDownToAFloor) {
  const TrainingSettings settings = with_schedule(Schedule::inverse);
  TrainerState state(settings);
  state.update_learning_rate(settings);
  state.step_state.examples = 100'000'000;
  EXPECT_DOUBLE_EQ(state.step_state.current_rate(), 1.0 / 8);
  state.step_state.examples *= 1'000'000;
  EXPECT_DOUBLE_EQ(state.step_state.current_rate(), 1e-5);
}

// The learning rate of each step, in a run of so many.
std::vector<double> rates_of_steps(const TrainingSettings& settings, Index steps) {
  TrainerState state(settings, steps);
  state.update_learning_rate(settings);
  std::vector<double> rates;
  while (++state.step_state.step <= steps) rates.push_back(state.step_state.current_rate());
  return rates;
}

TEST(Schedules, TrapezoidRisesHoldsAndFallsByTheStep) {
  TrainingSettings settings = with_schedule(Schedule::trapezoid);
  settings.hold = 0.5;
  settings.warmup = 2;
  EXPECT_THAT(rates_of_steps(settings, 8), are_near({0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25}));
  settings.warmup = std::nullopt;
  EXPECT_EQ(rates_of_steps(settings, 600).front(), 1.0 / 100);
  EXPECT_EQ(rates_of_steps(settings, 60'000).front(), 1.0 / 4000);
}

TEST(Schedules, InverseSqrtPeaksAtTheEndOfTheWarmUp) {
  TrainingSettings settings = with_schedule(Schedule::inverse_sqrt);
  settings.warmup = 4;
  const std::vector<double> rates = rates_of_steps(settings, 16);
  EXPECT_THAT((std::vector{rates[0], rates[3], rates[15]}), are_near({0.25, 1, 0.5}));
  EXPECT_EQ(rates_of_steps(with_schedule(Schedule::inverse_sqrt), 24)[3], 1);
}

TEST(BestWeights, AreChosenByBleuAndAmongEqualsByPerplexity) {
  const TrainingSettings settings;
  TrainerState state(settings);
  std::vector<bool> gains;
  for (const auto& [perplexity, bleu] : {std::pair(9, 0), {8, 0}, {10, 5}, {7, 4}, {11, 5}})
    gains.push_back(state.record_validation(settings, perplexity, bleu));
  EXPECT_THAT(gains, ElementsAre(true, true, true, false, false));
}

// With weights that equal the step, the average lags by its mean age.
TEST(MovingAverage, SpansItsShareOfTheStepsAtAnyLengthOfRun) {
  TrainingSettings settings;
  settings.average = 0.1;
  for (const Index steps : {1000, 100'000}) {
    TrainerState state(settings);
    double average = -1;
    for (Index step = 8; step <= steps; step += 8)
      average += state.advance_average(settings, step) * (static_cast<double>(step) - average);
    EXPECT_NEAR(average / static_cast<double>(steps), 1 / 1.1, 0.005);
  }
}

TEST(Patience, CountsTheValidationsSinceTheBest) {
  const TrainingSettings settings;
  TrainerState state(settings);
  std::vector<int> counts;
  for (const double perplexity : {9, 5, 7, 6, 5, 4}) {
    const bool is_best = state.record_validation(settings, perplexity);
    EXPECT_EQ(is_best, state.bad_validations == 0);
    counts.push_back(state.bad_validations);
  }
  EXPECT_THAT(counts, ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_EQ(state.best_perplexity, 4);
}

TEST(TrainerState, IsRestoredFromACheckpointExactlyOrNotAtAll) {
  const TrainingSettings settings = with_schedule(Schedule::recover);
  TrainerState before(settings), after(settings);
  before.step_state.examples = (Index{1} << 53) + 1;  // which no double holds
  before.record_validation(settings, 100.0 / 3);
  before.record_validation(settings, 200.0 / 3);
  ModelFile file("test");
  before.save(file);
  after.load(file);
  EXPECT_EQ(after.step_state.examples, before.step_state.examples);
  EXPECT_EQ(after.best_perplexity, 100.0 / 3);
  EXPECT_EQ(after.last_perplexity, 200.0 / 3);
  EXPECT_EQ(after.decays, 1);
  EXPECT_EQ(after.bad_validations, 1);

  file.progress["step"] = "-1";
  EXPECT_THAT(error_of([&] { after.load(file); }), HasSubstr("'step'"));
  file.progress.erase("epoch");
  EXPECT_THAT(error_of([&] { after.load(file); }), HasSubstr("'epoch'"));
}

}  // namespace
}  // namespace weft
