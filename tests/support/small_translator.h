// Tiny encoder-decoders, and a batch for them with lines of many lengths and some sources absent.
#pragma once

#include <gtest/gtest.h>

#include "models/seq2seq/lstm/training.h"
#include "models/seq2seq/transformer/training.h"

namespace weft {

// Every side has the words 0 .. 6, of which 0 is </s>, and then <s>.
constexpr Id small_words = 7;

inline std::unique_ptr<RecurrentWeights> small_translator(const NetworkShape& shape, double range = 0.7) {
  const std::vector<Id> classes =
      shape.output == OutputKind::classes ? std::vector{0, 3, small_words} : std::vector{0, small_words};
  auto network =
      std::make_unique<RecurrentWeights>(shape, std::vector(shape.sources + 1, small_words + 1), classes);
  network->initialize(range, 1, 5);
  return network;
}

inline OutputTraining small_output_training(OutputKind kind) {
  return {.noise_words = 3,
          .counts = std::vector<double>(small_words, 1),
          .smoothing = kind == OutputKind::full ? 0.1 : 0};
}

// Six lines, so that a tight packing drops rows as it goes. Each source has its long lines elsewhere.
struct SmallParallelBatch {
  static constexpr Index lines = 6, longest = 6;

  explicit SmallParallelBatch(int sources, Index padded_steps = 0) {
    const std::vector<std::vector<int>> source_lengths = {
        {2, 6, 3, 2, 5, 2}, {4, 0, 2, 2, 2, 5}, {0, 2, 2, 6, 0, 3}};
    for (int line = 0; line < lines; ++line) {
      for (int side = 0; side < sources; ++side)
        source_lines.push_back(make_line(source_lengths[side][line]));
      target_lines.push_back(make_line(std::vector{4, 4, 3, 2, 2, 1}[line]));
    }
    if (sources > 0) source.set(source_lines, sources, padded_steps);
    target.set(target_lines, std::vector(lines, small_words), padded_steps);
  }

  // Returns the sum of the losses.
  double train(RecurrentNetwork& network, LstmDropout dropout, ParameterValues& gradients,
               DType dtype = training_dtype()) {
    double total = 0;
    for (const TokenLoss& each :
         download(network.train(source, target, dropout, state.span(), gradients, dtype)))
      total += each.loss;
    return total;
  }

  std::vector<Sequence> source_lines, target_lines;
  SourceBatch source;
  TargetBatch target;
  Buffer<StepState> state{std::vector{StepState{.seed = 3}}, "a test"};

 private:
  Sequence make_line(int length) {
    std::vector<Id>& ids = texts_.emplace_back(length);
    for (int at = 0; at + 1 < length; ++at)
      ids[at] = 1 + static_cast<Id>(random_bits(texts_.size(), at) % (small_words - 1));
    return ids;
  }

  std::vector<std::vector<Id>> texts_;
};

// A Transformer with that batch, dropout and label smoothing. Its gains are as random as its weights.
struct SmallTransformer {
  explicit SmallTransformer(int sources, bool shares_embedding = false, int size = 64, int layers = 2)
      : weights({.architecture = NetworkKind::transformer,
                 .sources = sources,
                 .size = size,
                 .layers = layers,
                 .hidden = 24},
                std::vector(shares_embedding ? 1 : sources + 1, small_words + 1)),
        text(sources) {
    weights.initialize(0, 5);
    for (const Parameter gains : {weights.encoder.norms, weights.decoder.norms}) {
      if (gains.size() > 0) fill_uniform(weights.values[gains], 2, gains.offset);
    }
    lines.sources = text.source_lines;
    lines.targets = text.target_lines;
    lines.first_inputs.assign(SmallParallelBatch::lines, small_words);
    batch.set(weights, lines);
  }

  // Returns the sum of the losses.
  double train(ParameterValues& gradients, DType dtype = training_dtype()) {
    LossStats total;
    for (const TokenLoss& each : download(network.train(batch, text.state.span(), gradients, dtype)))
      total.add(each);
    return total.loss;
  }

  TransformerWeights weights;
  SmallParallelBatch text;
  Minibatch lines;
  TransformerBatch batch;
  TransformerNetwork network{weights, 0.2, 0.1};
};

// Each encoder, combiner and attention with one, two and three sources, and all else at least once.
inline std::vector<NetworkShape> small_shapes(int size) {
  std::vector<NetworkShape> shapes;
  for (int sources = 1; sources <= 3; ++sources) {
    const NetworkShape usual{.sources = sources, .size = size, .window = 1};
    shapes.insert(shapes.end(), 3, usual);
    NetworkShape &second = shapes.end()[-2], &third = shapes.back();
    second.combiner = CombinerKind::child_sum;
    second.attention = AttentionKind::local;
    second.feed = sources != 2;
    third.encoder = EncoderKind::reverse;
    third.attention = AttentionKind::none;
    third.layers = sources;
  }
  shapes.push_back({.sources = 1, .size = size, .combiner = CombinerKind::copy, .feed = false, .tie = false});
  shapes.push_back({.sources = 1, .size = size, .layers = 1, .output = OutputKind::classes});
  shapes.push_back(
      {.sources = 1, .size = size, .layers = 3, .encoder = EncoderKind::reverse, .output = OutputKind::nce});
  shapes.push_back({.sources = 0, .size = size + 1});
  return shapes;
}

}  // namespace weft
