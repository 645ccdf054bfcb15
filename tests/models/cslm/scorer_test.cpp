// The fast paths of scoring, and the word-by-word decoder, give the scores of a plain forward pass.
#include "models/cslm/scorer.h"
#include "backend/random.h"
#include "base/machine.h"
#include "base/threads.h"
#include "support/backend.h"
#include "support/decoders.h"
#include "support/small_model.h"

namespace weft {
namespace {

// Lines of up to 12 words, so that the short contexts repeat often and the long ones seldom.
std::vector<std::vector<Id>> random_lines(int count) {
  std::vector<std::vector<Id>> lines(count);
  for (int line = 0; line < count; ++line) {
    for (int i = 0; i <= line % 12; ++i) lines[line].push_back(static_cast<Id>(random_bits(line, i) % 11));
  }
  return lines;
}

TEST(Predictor, ScoresTheSameWithDeduplicationAndPremultiplication) {
  SKIP_WITHOUT_DEVICE();
  const std::vector<Architecture> shapes = {
      {.order = 6, .size = 5, .hidden = {19, 7}, .activations = {Activation::tanh}},
      {.order = 3, .size = 4, .hidden = {21}},
      {.order = 2, .size = 3, .hidden = {17}, .tie = false, .output = OutputKind::full},
      {.order = 3, .size = 4, .hidden = {}, .tie = false}};
  for (const Architecture& shape : shapes) {
    const CslmModel model = small_model(shape);
    CslmModel packed = small_model(shape);
    // At order 3 the table has 8 of the 13 words, so some are evicted.
    packed.pack(ComputeType::float32, shape.order == 3 ? 8 * 2 * 21 : 1 << 20);
    Ngrams all;
    std::vector<std::vector<Id>> lines = random_lines(2200);  // at order 6, more than a batch
    for (const std::vector<Id>& line : lines) all.add_line(line, model.vocab.start, shape.width());
    const Ngrams distinct = DistinctNgrams(shape.width()).deduplicate(lines, model.vocab.start);
    std::vector<Id> rows;
    for (const std::vector<Id>& line : lines) rows.insert(rows.end(), line.begin(), line.end());
    const std::vector<TokenLoss> plain = Predictor(model, Predictor::Use::validation).losses(all);
    const std::vector<TokenLoss> quick = Predictor(packed).losses(distinct);
    EXPECT_LT(quick.size(), plain.size());
    if (shape.order == 2) {
      EXPECT_EQ(quick.size(), 12U * 11U);
    }
    double worst = 0;
    for (size_t i = 0; i < plain.size(); ++i)
      worst = std::max<double>(worst, std::abs(plain[i].loss - quick[rows[i]].loss));
    EXPECT_LT(worst, 1e-4) << "order " << shape.order;
  }
}

// Whether a layer's packed weight is dense or skips the zeros after a ReLU depends on the instruction set.
TEST(Predictor, ReadsOnlyThePackedWeightsOfItsLayers) {
  if (!device_is_host()) GTEST_SKIP() << "a GPU packs no float32 weights";
  for_each_packed_kernel_set([] {
    for (const ComputeType type : {ComputeType::float32, ComputeType::bfloat16, ComputeType::int8}) {
      CslmModel model = small_model({.order = 2, .size = 3, .hidden = {19, 17}});
      model.pack(type);
      const std::vector<Id> words = {0, 1, 2, 3};
      const std::vector<double> before = Predictor(model).log_probabilities(words, words);
      for (const Dense& layer : model.layers) fill_zero(model.weights[layer.weight()].span());
      EXPECT_EQ(Predictor(model).log_probabilities(words, words), before) << name_of(type);
    }
  });
}

TEST(Predictor, DeduplicatesInRunsAlikeOnAnyThreads) {
  const auto deduplicate = [](int threads) {
    set_thread_count(threads);
    std::vector<std::vector<Id>> lines = random_lines(300);
    Ngrams all, found;
    for (const std::vector<Id>& line : lines) all.add_line(line, 12, 2);
    const Ngrams distinct = DistinctNgramsOfRuns(2).deduplicate(lines, 12, 400);
    set_thread_count(usable_cores());
    for (const std::vector<Id>& line : lines) {
      for (const Index row : line) {
        found.contexts.insert(found.contexts.end(), &distinct.contexts[2 * row],
                              &distinct.contexts[2 * row] + 2);
        found.targets.push_back(distinct.targets[row]);
      }
    }
    EXPECT_LT(distinct.size(), all.size());
    EXPECT_TRUE(found.contexts == all.contexts && found.targets == all.targets);
    return lines;
  };
  EXPECT_TRUE(deduplicate(1) == deduplicate(3));
}

// The words 0 to 3 go stale during the second text, whose last two words then take slots of theirs.
TEST(Predictor, MultipliesAStaleWordAgain) {
  SKIP_WITHOUT_DEVICE();
  CslmModel model = small_model({.order = 2, .size = 3, .hidden = {4}});
  model.pack(ComputeType::float32);
  Predictor predictor(model);
  const auto scores = [&](const std::vector<Id>& words) { return predictor.log_probabilities(words, words); };
  const std::vector<double> before = scores({0, 1, 2, 3});
  std::vector<Id> others(40'000, 4);
  for (size_t i = 0; i < others.size(); i += 2) others[i] = 5;
  others.insert(others.end(), {6, 7});
  scores(others);
  EXPECT_EQ(scores({0, 1, 2, 3}), before);
}

// The crossbars are read without noise, so that two passes can be compared.
TEST(CslmDecoder, SumsToTheSentenceScore) {
  SKIP_WITHOUT_DEVICE();
  const std::vector<Sentence> sentences = {{{"a", "b", "i", "a", "b", "c"}}, {{"h", "new", "a"}}, {}};
  AnalogSettings analog = read_settings({"idealized", {}, {}, false, {}}).value();
  analog.forward.is_perfect = true;
  for (const OutputKind output : {OutputKind::classes, OutputKind::full, OutputKind::nce}) {
    const CslmModel digital = small_model({.order = 4, .size = 5, .hidden = {9}, .output = output});
    const CslmModel on_crossbars = on_devices(digital, analog);
    for (const CslmModel* model : {&digital, &on_crossbars}) {
      SCOPED_TRACE(name_of(output) + (model->analog ? ", analog" : ""));
      ModelFile file = model->describe();
      save_values(model->layout, model->weights, file);
      expect_decoder_matches_scorer(*make_cslm_scorer(file), sentences);
      // On a GPU, bf16 rounds by the batch's shape, and within a class only where all words are scored.
      expect_decoder_matches_scorer(*make_cslm_scorer(file, ComputeType::int8), sentences,
                                    device_is_host() ? 1e-4 : 0.1);
    }
  }
}

}  // namespace
}  // namespace weft
