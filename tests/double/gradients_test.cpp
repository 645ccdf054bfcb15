// Every gradient against finite differences. This file, and the code under test, is built with Real = double.
#include "base/threads.h"
#include "support/slopes.h"
#include "support/small_model.h"
#include "support/small_translator.h"

namespace weft {
namespace {

// The masks and the noise stay the same, because the step does.
void check_gradients(const Architecture& architecture, double dropout, double self_normalization = 0,
                     bool has_class_inputs = false) {
  SCOPED_TRACE(testing::PrintToString(architecture.options()));
  CslmModel model = small_model(architecture);
  OutputTraining output = small_noise();
  output.self_normalization = self_normalization;
  Network network(model, output);
  if (has_class_inputs) network.add_class_inputs();
  SmallBatch batch;
  check_slopes(model.layout, model.weights, [&](ParameterValues& gradients) {
    batch.train(network, dropout, gradients);
    double total = 0;
    for (const TokenLoss& each : download(batch.losses.span()))
      total += each.loss + self_normalization * each.log_normalizer * each.log_normalizer;
    return total;
  });
}

TEST(Gradients, OfEachOutputLayerTiedOrNotMatchFiniteDifferences) {
  for (const bool tie : {true, false}) {
    for (const OutputKind output : {OutputKind::classes, OutputKind::full, OutputKind::nce})
      check_gradients({.order = 3, .size = 5, .hidden = {9}, .tie = tie, .output = output}, 0.25);
    check_gradients({.order = 3, .size = 5, .hidden = {9}, .tie = tie, .output = OutputKind::full}, 0, 0.1);
  }
}

TEST(Gradients, WithClassInputsMatchFiniteDifferences) {
  check_gradients({.order = 3, .size = 5, .hidden = {9}}, 0.25, 0, /*has_class_inputs=*/true);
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

// With this much noise, 7 rows make groups of 2.
TEST(Gradients, OfNceWithAShortLastGroupMatchFiniteDifferences) {
  Layout layout;
  const Parameter h = layout.add("h", 7, 2, Layout::Role::embedding, {});
  const OutputParameters parameters(layout, OutputKind::nce, 2, {0, 5}, std::nullopt);
  ParameterValues weights(layout, "a test");
  init_uniform(layout, weights, 1, 1);
  const auto nce = make_output_layer(parameters, {.noise_words = 1200, .counts = std::vector<double>(5, 1)});
  const Buffer<Id> targets = on_device<Id>({0, 1, 2, 3, 4, 0, 1});
  const Buffer<StepState> state = on_device<StepState>({{.seed = 1}});
  Buffer<TokenLoss> losses(7, "a test");
  check_slopes(layout, weights, [&](ParameterValues& d) {
    nce->train(weights, weights[h], targets.span(), state.span(), losses.span(), d[h], d);
    join_streams();
    LossStats stats;
    for (const TokenLoss& each : download(losses.span())) stats.add(each);
    return stats.loss;
  });
}

// A width of 2 keeps the thousands of passes quick; the test of each operation has the odd widths.
TEST(Gradients, OfEachEncoderCombinerAndAttentionMatchFiniteDifferences) {
  set_thread_count(1);
  for (const NetworkShape& shape : small_shapes(2)) {
    SCOPED_TRACE(testing::PrintToString(shape.options()));
    const std::unique_ptr<RecurrentWeights> weights = small_translator(shape, 1.2);
    RecurrentNetwork network(*weights, small_output_training(shape.output));
    SmallParallelBatch batch(shape.sources);
    check_slopes(weights->layout, weights->values, [&](ParameterValues& d) {
      return batch.train(network, {.units = 0.2, .words = 0.2, .weights = 0.2}, d);
    });
  }
}

// Two heads, or two layers. A source is absent from some lines if there are several.
TEST(Gradients, OfATransformerMatchFiniteDifferences) {
  set_thread_count(1);
  for (int sources = 0; sources <= 3; ++sources) {
    SCOPED_TRACE(sources);
    SmallTransformer small(sources, /*shares_embedding=*/sources == 3, sources == 1 ? 128 : 64,
                           sources % 2 == 1 ? 1 : 2);
    check_slopes(
        small.weights.layout, small.weights.values, [&](ParameterValues& d) { return small.train(d); },
        /*most=*/6);
  }
}

}  // namespace
}  // namespace weft
