// What users have stored must open in every later release. tests/stored has a file of each format version,
// which must never be made again.
#include <sstream>

#include "support/backend.h"
#include "support/shell.h"

namespace weft {
namespace {

void expect_scores(const std::string& command, const std::vector<double>& all) {
  std::istringstream scores(output_of(command));
  for (const double expected : all) {
    double found = 0;
    ASSERT_TRUE(scores >> found);
    EXPECT_NEAR(found, expected, 1e-4);
  }
}

// The model is tied and has classes; the checkpoint is untied and has a full softmax.
TEST(StoredFiles, OfFormatVersion1StillGiveTheirScores) {
  SKIP_WITHOUT_DEVICE();
  expect_scores(
      "printf 'the cat sat\\na new word\\n' | "
      "weft-score -m tests/stored/cslm-1.weft -m tests/stored/cslm-1.weft.checkpoint",
      {-2.125596, -1.091933, -11.169607, -10.304086});
}

// It has every kind of tensor that a device can need. The first scores also pin the noise of a read.
TEST(StoredFiles, OfAnAnalogModelStillGiveTheirScoresWithAndWithoutNoise) {
  SKIP_WITHOUT_DEVICE();
  expect_scores(
      "for options in '' '--analog float'; do printf 'the cat sat\\na new word\\n' | "
      "weft-score -m tests/stored/cslm-analog-1.weft $options; done",
      {-1.021395, -19.669459, -1.069243, -20.286497});
}

// It has two sources, the child-sum combiner and local attention. The second line lacks a source.
TEST(StoredFiles, OfATranslationModelStillGiveTheirScores) {
  SKIP_WITHOUT_DEVICE();
  expect_scores(
      "printf 'the cat\\nthe dog\\n' | weft-score -m tests/stored/nmt-1.weft "
      "--source <(printf 'die katze\\ndie katze\\n') --source <(printf 'le chat\\n\\n')",
      {-0.616231, -1.943302});
}

}  // namespace
}  // namespace weft
