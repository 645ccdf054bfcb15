// What must not change a Transformer's gradients. tests/double holds them to finite differences.
#include "support/matrices.h"
#include "support/small_translator.h"

namespace weft {
namespace {

class TransformerTraining : public OnDevice {
 protected:
  // A GPU rounds fp32 operands to TF32.
  static double tolerance() { return device_is_host() ? 1e-5 : 5e-3; }
};

// As in ranks and in the parts of a batch that is too large. The dropout masks must stay the same.
TEST_F(TransformerTraining, GradientsOfPaddedPartsAddUpToThoseOfTheBatch) {
  for (int sources = 0; sources <= 3; ++sources) {
    SmallTransformer small(sources, /*shares_embedding=*/sources == 1);
    ParameterValues d(small.weights.layout, "a test");
    const double loss = small.train(d, DType::fp32);
    const std::vector<Real> whole = download(d.all());

    std::vector<Real> sum(whole.size());
    double loss_of_parts = 0;
    for (const RowRange part : {RowRange{0, 4}, RowRange{4, 2}, RowRange{6, 1}}) {  // the last is empty
      Minibatch lines = small.lines;
      lines.keep(part, sources);
      small.batch.set(small.weights, lines, part.first, /*is_padded=*/true);
      loss_of_parts += small.train(d, DType::fp32);
      std::ranges::transform(sum, download(d.all()), sum.begin(), std::plus());
    }
    EXPECT_NEAR(loss_of_parts, loss, tolerance() * loss) << sources;
    EXPECT_LT(relative_error(sum, whole), tolerance()) << sources;
  }
}

TEST_F(TransformerTraining, AGraphReplaysTheStepOnOtherLinesOfTheSameShape) {
  SmallTransformer small(2);
  ParameterValues replayed(small.weights.layout, "a test"), direct(small.weights.layout, "a test");
  GraphCache step([&] { small.network.train(small.batch, small.text.state.span(), replayed); });
  for (const Index count : {6, 5, 4, 3}) {
    small.lines.keep({0, count}, 2);
    small.batch.set(small.weights, small.lines, 0, /*is_padded=*/true);
    step(small.batch.shape());
  }
  small.train(direct);
  EXPECT_LT(relative_error(download(replayed.all()), download(direct.all())), 1e-5);
}

// Seven words make the bf16 output layer pad its columns.
TEST_F(TransformerTraining, Bf16GivesNearlyTheGradientsOfFp32) {
  if (!device_is_host() && training_dtype() != DType::bf16) GTEST_SKIP() << "this GPU has no bf16";
  SmallTransformer small(2);
  ParameterValues plain(small.weights.layout, "a test"), mixed(small.weights.layout, "a test");
  const double loss = small.train(plain, DType::fp32);
  EXPECT_NEAR(small.train(mixed, DType::bf16), loss, loss / 100);
  for (const Layout::Entry& entry : small.weights.layout.entries()) {
    EXPECT_LT(relative_error(download(mixed.vector(entry.place)), download(plain.vector(entry.place))), 0.06)
        << entry.name;
  }
}

TEST_F(TransformerTraining, ScoresAreTheLossesWithoutDropoutAndSmoothing) {
  SmallTransformer small(1);
  ParameterValues d(small.weights.layout, "a test");
  const std::vector<TokenLoss> scores = download(small.network.score(small.batch));
  TransformerNetwork plain(small.weights);
  const std::vector<TokenLoss> losses =
      download(plain.train(small.batch, small.text.state.span(), d, DType::fp32));
  for (size_t row = 0; row < scores.size(); ++row)
    EXPECT_NEAR(scores[row].loss, losses[row].loss, 10 * tolerance());
}

}  // namespace
}  // namespace weft
