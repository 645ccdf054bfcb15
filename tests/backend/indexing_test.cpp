// The n-grams of an epoch, and the operations that shrink what ranks exchange.
#include <cmath>
#include <numeric>

#include "backend/indexing.h"
#include "backend/update.h"
#include "support/backend.h"
#include "support/files.h"
#include "support/matrices.h"

namespace weft {
namespace {

using Epochs = OnDevice;
using Ngram = std::vector<Id>;

constexpr Id eos = 0, bos = 99;
constexpr int width = 3, batch = 4;

// The n-grams in the order in which they come, the padding too.
std::vector<Ngram> epoch_of(const std::vector<Id>& text, const std::vector<CorpusShare>& shares,
                            Index epoch) {
  const Buffer<Id> device_text = on_device(text);
  const Buffer<CorpusShare> device_shares = on_device(shares);
  NgramSource source{device_text.span(), device_shares.span(), 0, bos, eos, width};
  for (const CorpusShare share : shares) source.examples += share.taken;
  Buffer<Id> contexts(Index{batch} * width, "a test"), targets(batch, "a test");
  std::vector<Ngram> all;
  for (Index number = 0; number * batch < source.examples; ++number) {
    const Buffer<StepState> state = on_device<StepState>({{.seed = 1, .epoch = epoch, .batch = number}});
    take_ngrams(source, state.span(), contexts.span(), targets.span());
    for (Index row = 0; row < batch; ++row) {
      all.push_back(download(contexts.span().part(row * width, width)));
      all.back().push_back(download(targets.span())[row]);
    }
  }
  return all;
}

TEST_F(Epochs, HaveEachNgramOnceWithContextsThatStopAtTheLine) {
  constexpr Id null = no_word;
  EXPECT_THAT(epoch_of({1, 2, 3, eos, eos, 4, eos}, {{0, 7, 7}}, 1),
              testing::UnorderedElementsAre(Ngram{null, null, bos, 1}, Ngram{null, bos, 1, 2},
                                            Ngram{bos, 1, 2, 3}, Ngram{1, 2, 3, eos},
                                            Ngram{null, null, bos, eos}, Ngram{null, null, bos, 4},
                                            Ngram{null, bos, 4, eos}, Ngram{null, null, null, null}));
}

TEST_F(Epochs, RepeatOrSampleEachCorpusByItsWeightAfreshEachTime) {
  std::vector<Id> text(60);
  std::iota(text.begin(), text.end(), 1);
  const auto count_targets = [&](Index epoch) {
    std::vector<int> counts(60);
    for (const Ngram& ngram : epoch_of(text, {{0, 20, 50}, {20, 40, 10}}, epoch))
      ++counts.at(ngram.back() - 1);
    return counts;
  };
  const std::vector<int> counts = count_targets(1);
  EXPECT_EQ(std::count(counts.begin(), counts.begin() + 20, 2), 10);
  EXPECT_EQ(std::count(counts.begin(), counts.begin() + 20, 3), 10);
  EXPECT_EQ(std::count(counts.begin() + 20, counts.end(), 1), 10);
  EXPECT_EQ(count_targets(1), counts);
  EXPECT_NE(count_targets(2), counts);
}

TEST(Permutation, VisitsEveryPlaceAndMixesThem) {
  for (const Index count : {1, 2, 3, 5, 64, 65, 3000}) {
    std::vector<int> visits(count);
    Index near_neighbours = 0;
    for (Index i = 0; i < count; ++i) {
      const auto place = static_cast<Index>(permute(i, count, 7));
      ++visits.at(place);
      near_neighbours += i > 0 && std::abs(place - static_cast<Index>(permute(i - 1, count, 7))) < 10 ? 1 : 0;
    }
    EXPECT_EQ(visits, std::vector<int>(count, 1));
    EXPECT_LT(near_neighbours, 40);  // chance gives about 18
  }
}

TEST(Sharing, MarksTheRowsThatAreNotAllZerosAndPutsThemBack) {
  SKIP_WITHOUT_DEVICE();
  constexpr Index rows = 11, columns = 37;  // more rows than a block has warps, and more columns than lanes
  std::vector<Real> values(rows * columns);
  values[1 * columns] = -1;
  values[4 * columns + 36] = 2;
  values[10 * columns + 5] = NAN;
  Buffer<Real> table(values, "a test"), marks(rows, "a test");
  const Matrix matrix(table.span(), rows, columns, columns);
  mark_nonzero_rows(matrix, marks.span());
  EXPECT_THAT(download(marks.span()), ElementsAre(0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1));

  const Buffer<Real> two({values.data() + 3 * columns, 2 * columns}, "a test");
  const Buffer<Id> ids(std::vector<Id>{10, 0}, "a test");
  put_rows(ConstMatrix(two.span(), 2, columns, columns), ids.span(), matrix);
  values[10 * columns + 5] = 0;
  values[36] = 2;
  EXPECT_EQ(download(table.span()), values);
}

TEST(Gathering, ActivatesTheSumOfSeveralRows) {
  SKIP_WITHOUT_DEVICE();
  const std::vector<Id> ids = {4, 0, 4, 1, 2, 3};
  TestMatrix table(5, 85), bias(1, 85), y(2, 85);
  activate_row_sums(table.matrix(), on_device(ids).span(), bias.vector(), Activation::relu, y.matrix());
  for (Index column = 0; column < 85; ++column) {
    y(0, column) = std::max(0.0, bias[column] + table(0, column) + 2 * table(4, column));
    y(1, column) = std::max(0.0, bias[column] + table(1, column) + table(2, column) + table(3, column));
  }
  EXPECT_TRUE(y.agrees(1e-6));
}

TEST(Sharing, ReducesLossesToOne) {
  SKIP_WITHOUT_DEVICE();
  std::vector<TokenLoss> each(1001, {.loss = 0.5, .counted = 1});
  each[7] = {};
  each[1000].missed = 1;
  Buffer<TokenLoss> total(1, "a test");
  reduce_losses(Buffer<TokenLoss>(each, "a test").span(), total.span());
  const TokenLoss sum = download(total.span())[0];
  EXPECT_EQ(sum.loss, 500);
  EXPECT_EQ(sum.counted, 1000);
  EXPECT_EQ(sum.missed, 1);
}

}  // namespace
}  // namespace weft
