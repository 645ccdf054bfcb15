// The LSTM encoder-decoder: its combiners, and that every way through it gives the same.
#include <gmock/gmock.h>

#include <cmath>

#include "models/seq2seq/lstm/inference.h"
#include "nn/optimizer.h"
#include "support/matrices.h"
#include "support/small_translator.h"

namespace weft {
namespace {

using Recurrent = OnDevice;

constexpr LstmDropout some_dropout{.units = 0.2};

std::vector<Real> combined(CombinerKind kind) {
  const auto network = small_translator(
      {.sources = 2, .size = 1, .layers = 1, .encoder = EncoderKind::reverse, .combiner = kind});
  for (const Layout::Entry& entry : network->layout.entries()) {
    const Real value = entry.name.ends_with("source1") || entry.name.ends_with("forget.bias") ? 1
                       : entry.name.ends_with("source2")                                      ? 0.5
                                                                                              : 0;
    upload(std::vector(entry.place.size(), value), network->values.vector(entry.place));
  }
  Buffer<Real> buffer = on_device<Real>({0.5, -0.25, 1, 2, 0, 0});
  const Matrix all(buffer.span(), 1, 6, 6);
  Combiner(*network, 0)
      .forward({all.columns(0, 2), all.columns(2, 2)}, {all.columns(4, 1), all.columns(5, 1)},
               Precision::fp32);
  return download(all.columns(4, 2));
}

TEST_F(Recurrent, CombinersGiveTheKnownValues) {
  EXPECT_THAT(combined(CombinerKind::basic), testing::Pointwise(testing::FloatNear(1e-6), {0.358357F, 3.0F}));
  EXPECT_THAT(combined(CombinerKind::child_sum),
              testing::Pointwise(testing::FloatNear(1e-6), {0.583757F, 2.441531F}));
}

// A GPU trains on padded batches, and the finite differences are taken on tight ones. The tolerance is
// TF32's.
TEST_F(Recurrent, FindsTheSameGradientsPaddedAsTightAndReplayed) {
  for (const NetworkShape& shape : small_shapes(6)) {
    if (shape.output == OutputKind::nce) continue;  // its noise goes by rows
    SCOPED_TRACE(testing::PrintToString(shape.options()));
    const auto weights = small_translator(shape);
    RecurrentNetwork network(*weights, small_output_training(shape.output));
    SmallParallelBatch padded(shape.sources, SmallParallelBatch::longest + 1), tight(shape.sources);
    ParameterValues first(weights->layout, "a test"), second(weights->layout, "a test");
    GraphCache replay(
        [&] { network.train(padded.source, padded.target, some_dropout, padded.state.span(), first); });
    for (int step = 0; step < 3; ++step) replay();
    EXPECT_NEAR(tight.train(network, some_dropout, second), padded.train(network, some_dropout, second),
                0.02);
    tight.train(network, some_dropout, second);
    fill_zero(first.all());
    replay();
    EXPECT_THAT(download(first.all()), testing::Pointwise(testing::FloatNear(0.02), download(second.all())));
  }
}

// The rows of the mask of a language model's embeddings.
std::vector<std::vector<Real>> input_masks(const SmallParallelBatch& batch, LstmDropout dropout) {
  const auto weights = small_translator({.sources = 0, .size = 40});
  StackedLstm stack(weights->decoder, weights->values);
  const Pass pass{.dropout = dropout, .state = batch.state.span()};
  Scratch top;
  stack.begin(batch.target.side, pass, {}, top(batch.target.side.packing.size(), 40));
  const ConstMatrix mask = stack.dropout_mask(0, pass);
  std::vector<std::vector<Real>> rows(mask.rows());
  for (Index row = 0; row < mask.rows(); ++row) rows[row] = download(mask.rows(row, 1));
  return rows;
}

TEST_F(Recurrent, SharesAVariationalMaskWithinALineAndDropsAWordWholeAndEverywhere) {
  const SmallParallelBatch batch(0);
  const std::vector<Id> lines = download(batch.target.side.lines), words = download(batch.target.side.words);
  const auto usual = input_masks(batch, {.units = 0.5}), of_words = input_masks(batch, {.words = 0.5});
  const auto variational = input_masks(batch, {.units = 0.5, .is_variational = true});
  for (size_t a = 0; a < lines.size(); ++a) {
    if (lines[a] == no_word) continue;
    EXPECT_THAT(of_words[a], testing::AnyOf(testing::Each(0), testing::Each(2)));
    for (size_t b = 0; b < a; ++b) {
      if (lines[b] == no_word) continue;
      EXPECT_NE(usual[a], usual[b]);
      EXPECT_EQ(variational[a] == variational[b], lines[a] == lines[b]);
      EXPECT_TRUE(words[a] != words[b] || of_words[a] == of_words[b]);
    }
  }
}

TEST_F(Recurrent, MovesEveryTensorInTheFirstStep) {
  for (const NetworkShape& shape : small_shapes(6)) {
    const auto weights = small_translator(shape);
    RecurrentNetwork network(*weights, small_output_training(shape.output));
    SmallParallelBatch batch(shape.sources);
    upload(std::vector{StepState{.rate = 0.5}}, batch.state.span());
    ParameterValues gradients(weights->layout, "a test");
    Optimizer optimizer(weights->layout,
                        {.kind = OptimizerKind::sgd, .clip = 5, .clip_mode = ClipMode::matrix, .frozen = {}});
    const std::vector<Real> before = download(weights->values.all());
    optimizer.finish_step(weights->values, gradients,
                          network.train(batch.source, batch.target, {}, batch.state.span(), gradients),
                          batch.state.span(), batch.target.count_of_lines);
    for (const Layout::Entry& entry : weights->layout.entries()) {
      const std::vector<Real> after = download(weights->values.vector(entry.place));
      EXPECT_FALSE(std::equal(after.begin(), after.end(), before.begin() + entry.place.offset)) << entry.name;
    }
  }
}

// Gates of 3 x 5 lie off every boundary. The gradient is summed over 2 lines, and only the second gate's mean
// is longer than 1.
TEST_F(Recurrent, SgdStepsByTheLineAndClipsEachGateAlone) {
  Layout layout;
  const Parameter gates = layout.add("gates", 9, 5, Layout::Role::weight, {"all"}, 3);
  ParameterValues weights(layout, "a test"), gradients(layout, "a test");
  std::vector<Real> summed(45, 0.2F), expected(45, -0.1F);
  std::fill_n(summed.begin() + 15, 15, 8);
  std::fill_n(expected.begin() + 15, 15, -1 / std::sqrt(15.0F));
  upload(summed, gradients.vector(gates));
  Buffer<StepState> state = on_device<StepState>({{.rate = 1}});
  Optimizer(layout, {.kind = OptimizerKind::sgd, .clip = 1, .clip_mode = ClipMode::matrix, .frozen = {}})
      .finish_step(weights, gradients, on_device(std::vector(7, TokenLoss{.counted = 1})).span(),
                   state.span(), on_device<Id>({2}).span());
  EXPECT_THAT(download(weights.vector(gates)), testing::Pointwise(testing::FloatNear(1e-6), expected));
}

// One line at a time, as a search would find it.
double loss_step_by_step(const RecurrentWeights& weights, const SmallParallelBatch& batch) {
  const int sources = weights.shape.sources;
  LstmNetworkDecoder decoder(weights);
  double loss = 0;
  for (Index line = 0; line < SmallParallelBatch::lines; ++line) {
    auto state =
        decoder.start(std::span(batch.source_lines).subspan(line * sources, sources), 1, small_words);
    for (const Id word : batch.target_lines[line]) {
      loss -= download(decoder.distributions(state))[word];
      state = decoder.advance(state, {&word, 1});
    }
  }
  return loss;
}

// This also shows that a line does not depend on its batch.
TEST_F(Recurrent, StepByStepFindsTheLossOfTraining) {
  for (const NetworkShape& shape : small_shapes(6)) {
    if (shape.output == OutputKind::nce) continue;  // it trains by another loss
    const auto weights = small_translator(shape);
    RecurrentNetwork network(*weights);
    SmallParallelBatch batch(shape.sources);
    const double loss = loss_step_by_step(*weights, batch);
    ParameterValues gradients(weights->layout, "a test");
    EXPECT_NEAR(batch.train(network, {}, gradients), loss, device_is_host() ? 1e-4 : 0.02)
        << testing::PrintToString(shape.options());
  }
}

// At a size of 64 the GPU fuses its steps, and at 24 a direction's rows are not aligned. The first pass has
// other weights, so that a stale copy of them would show.
TEST_F(Recurrent, FindsMuchTheSameGradientsInBf16) {
  std::vector<NetworkShape> shapes = small_shapes(24);
  shapes.back().size = 24;
  shapes.push_back({.sources = 2, .size = 64});
  for (NetworkShape& shape : shapes) {
    SCOPED_TRACE(testing::PrintToString(shape.options()));
    shape.window = 9;  // wider than the sources, so that no rounding moves a position into or out of it
    const auto weights = small_translator(shape);
    RecurrentNetwork network(*weights, small_output_training(shape.output));
    SmallParallelBatch batch(shape.sources, SmallParallelBatch::longest);
    ParameterValues plain(weights->layout, "a test"), mixed(weights->layout, "a test");
    batch.train(network, some_dropout, mixed, DType::bf16);
    fill_uniform(as_column(weights->values.all()), 0.3F, 7);
    const double loss = batch.train(network, some_dropout, plain, DType::fp32);
    EXPECT_NEAR(batch.train(network, some_dropout, mixed, DType::bf16), loss, loss / 500);
    for (const Layout::Entry& entry : weights->layout.entries()) {
      const double error =
          relative_error(download(mixed.vector(entry.place)), download(plain.vector(entry.place)));
      EXPECT_LT(error, 0.04) << entry.name;
      EXPECT_GT(error, 0) << entry.name;
    }
  }
}

// At these sizes the GPU trains in bf16, and fuses its steps. Along random signs, the slope is about as large
// as the gradient is long.
TEST_F(Recurrent, FindsTheSlopesOfTheExactLossThoughItRounds) {
  constexpr Real nudge = 1e-3F;
  const std::vector<NetworkShape> shapes = {{.sources = 2, .size = 128},
                                            {.sources = 1,
                                             .size = 64,
                                             .layers = 1,
                                             .encoder = EncoderKind::reverse,
                                             .attention = AttentionKind::local,
                                             .window = 9,
                                             .feed = false},
                                            {.sources = 0, .size = 64, .tie = false}};
  for (const NetworkShape& shape : shapes) {
    const auto weights = small_translator(shape);
    RecurrentNetwork network(*weights);
    SmallParallelBatch batch(shape.sources, SmallParallelBatch::longest);
    ParameterValues gradients(weights->layout, "a test");
    fill_uniform(as_column(weights->values.all()), 0.2F, 7);
    batch.train(network, {}, gradients);
    for (const Layout::Entry& entry : weights->layout.entries()) {
      if (entry.name == "attention.pointers" || entry.name == "attention.aims")
        continue;  // the loss jumps where a window moves
      const Vector own = weights->values.vector(entry.place);
      const std::vector<Real> values = download(own), gradient = download(gradients.vector(entry.place));
      const auto sign = [](size_t i) { return random_bits(1, i) % 2 == 0 ? Real{1} : Real{-1}; };
      const auto loss_at = [&](Real distance) {
        std::vector<Real> moved = values;
        for (size_t i = 0; i < moved.size(); ++i) moved[i] += distance * sign(i);
        upload(moved, own);
        return loss_step_by_step(*weights, batch);
      };
      double slope = 0, squares = 0;
      for (size_t i = 0; i < gradient.size(); ++i) {
        slope += gradient[i] * sign(i);
        squares += gradient[i] * gradient[i];
      }
      EXPECT_NEAR(slope, (loss_at(nudge) - loss_at(-nudge)) / (2 * nudge), 0.05 * std::sqrt(squares) + 0.005)
          << entry.name;
      upload(values, own);
    }
  }
}

}  // namespace
}  // namespace weft
