// Whole passes through a network, with each output layer.
#include <cmath>

#include "nn/optimizer.h"
#include "support/small_model.h"

namespace weft {
namespace {

class EachOutputLayer : public OnDevice, public testing::WithParamInterface<OutputKind> {
 protected:
  const Architecture architecture{.order = 3, .size = 5, .hidden = {9}, .output = GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Network, EachOutputLayer,
                         testing::Values(OutputKind::classes, OutputKind::full, OutputKind::nce),
                         [](const auto& each) { return name_of(each.param); });

TEST_P(EachOutputLayer, SumsToOneAndGivesATargetTheSameScoreAlone) {
  const CslmModel model = small_model(architecture);
  Network network(model);
  SmallBatch batch;
  const ConstMatrix h = network.encode(batch.contexts.span());
  network.output().score(model.weights, h, batch.targets.span(), batch.outcomes.span());
  const std::vector<Real> raw = download(network.output().score_raw(model.weights, h, batch.targets.span()));
  const std::vector<Real> all = download(network.output().score_all(model.weights, h));
  const std::vector<Outcome> outcomes = download(batch.outcomes.span());
  const std::vector<Id> targets = download(batch.targets.span());
  for (size_t row = 0; row < targets.size(); ++row) {
    double sum = 0;
    for (size_t word = 0; word < 11; ++word) sum += std::exp(all[11 * row + word]);
    EXPECT_NEAR(sum, 1, 1e-5);
    if (targets[row] == no_word) continue;
    EXPECT_NEAR(all[11 * row + targets[row]], -outcomes[row].loss, 1e-5);
    if (GetParam() == OutputKind::classes) continue;
    EXPECT_NEAR(raw[row] - outcomes[row].log_normalizer, -outcomes[row].loss, 1e-5);
  }
}

// A recorded step that froze its masks, noise or rate would go another way.
TEST_P(EachOutputLayer, TrainsTheSameReplayedAsPlain) {
  const auto train = [&](bool is_replayed) {
    CslmModel model = small_model(architecture);
    Network network(model, small_noise());
    ParameterValues gradients(model.layout, "a test");
    OptimizerSettings settings;
    settings.kind = OptimizerKind::sgd;
    settings.clip = 1;
    Optimizer optimizer(model.layout, settings);
    SmallBatch batch;
    const std::function<void()> step = [&] {
      batch.train(network, 0.3, gradients);
      optimizer.finish_step(model.weights, gradients, batch.outcomes.span(), batch.state.span());
    };
    Replay replay(step);
    for (int i = 0; i < 6; ++i) {
      upload(std::vector<StepState>{{.seed = 4, .rate = 0.05 / (1 + i), .step = i}}, batch.state.span());
      is_replayed ? replay() : step();
    }
    return download(model.weights.all());
  };
  const std::vector<Real> plain = train(false), replayed = train(true);
  for (size_t i = 0; i < plain.size(); ++i) ASSERT_NEAR(replayed[i], plain[i], 2e-4) << "at " << i;
  EXPECT_NE(plain, download(small_model(architecture).weights.all()));
}

// Sizes at which a card trains on twins. The first pass has other weights, so that a stale twin would show.
TEST_P(EachOutputLayer, FindsMuchTheSameGradientsWithRoundedWeights) {
  Architecture wider = architecture;
  wider.size = 64;
  wider.hidden = {128};
  wider.activations = {Activation::tanh};
  const auto gradients_of = [&](bool rounds) {
    CslmModel model = small_model(wider);
    Network network(model, small_noise());
    ParameterValues gradients(model.layout, "a test");
    SmallBatch batch;
    for (const std::uint64_t key : {1, 2}) {
      fill_uniform(as_column(model.weights.all()), 0.2F, key);
      if (rounds) network.round_weights();
      batch.train(network, 0.3, gradients);
    }
    return download(gradients.all());
  };
  const std::vector<Real> plain = gradients_of(false), rounded = gradients_of(true);
  const Real tolerance = *std::max_element(plain.begin(), plain.end()) / 100;
  for (size_t i = 0; i < plain.size(); ++i) ASSERT_NEAR(rounded[i], plain[i], tolerance) << "at " << i;
}

}  // namespace
}  // namespace weft
