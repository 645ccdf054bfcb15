// Every gradient against finite differences. This file, and the code under test, is built with Real = double.
#include <cmath>

#include "support/small_model.h"

namespace weft {
namespace {

// The masks and the noise stay the same, because the step does.
void check_gradients(const Architecture& architecture, double dropout, double self_normalization = 0) {
  SCOPED_TRACE(testing::PrintToString(architecture.options()));
  CslmModel model = small_model(architecture);
  OutputTraining output = small_noise();
  output.self_normalization = self_normalization;
  Network network(model, output);
  ParameterValues gradients(model.layout, "a test");
  SmallBatch batch;
  const auto loss_with = [&](Index at, Real weight) {
    upload(std::span(&weight, 1), model.weights.all().part(at, 1));
    batch.train(network, dropout, gradients);
    double total = 0;
    for (const Outcome& each : download(batch.outcomes.span()))
      total += each.loss + self_normalization * each.log_normalizer * each.log_normalizer;
    return total;
  };

  upload(std::vector<Real>(model.layout.size(), NAN), gradients.all());  // a step must set them all
  batch.train(network, dropout, gradients);
  const std::vector<Real> weights = download(model.weights.all()), found = download(gradients.all());
  for (const Layout::Entry& entry : model.layout.entries()) {
    double largest = 0;
    for (Index at = entry.place.offset; at < entry.place.offset + entry.place.size(); ++at) {
      constexpr double step = 1e-6;
      const double slope =
          (loss_with(at, weights[at] + step) - loss_with(at, weights[at] - step)) / (2 * step);
      loss_with(at, weights[at]);
      ASSERT_NEAR(found[at], slope, 1e-6 * (1 + std::abs(slope)))
          << entry.name << " " << at - entry.place.offset;
      largest = std::max(largest, std::abs(slope));
    }
    EXPECT_GT(largest, 1e-3) << entry.name << " has no say in the loss";
  }
}

TEST(Gradients, OfEachOutputLayerTiedOrNotMatchFiniteDifferences) {
  for (const bool tie : {true, false}) {
    for (const OutputKind output : {OutputKind::classes, OutputKind::full, OutputKind::nce})
      check_gradients({.order = 3, .size = 5, .hidden = {9}, .tie = tie, .output = output}, 0.25);
    check_gradients({.order = 3, .size = 5, .hidden = {9}, .tie = tie, .output = OutputKind::full}, 0, 0.1);
  }
}

TEST(Gradients, OfEachActivationAndStackMatchFiniteDifferences) {
  const std::vector<Activation> all = {Activation::tanh, Activation::hardtanh, Activation::relu,
                                       Activation::identity};
  for (const double dropout : {0.0, 0.3}) {
    check_gradients({.order = 3, .size = 3, .hidden = {7, 11, 9, 5}, .activations = all}, dropout);
    for (const bool tie : {true, false})
      check_gradients({.order = 3, .size = 3, .hidden = {}, .tie = tie}, dropout);
  }
}

}  // namespace
}  // namespace weft
