// weft-eval as a user runs it.
#include "support/shell.h"

namespace weft {
namespace {

class EvalTool : public InFolder {
 protected:
  EvalTool() {
    write_file("out", "the cat sat on a mat\n");
    write_file("ref", "the cat is on the mat\n");
  }
};

TEST_F(EvalTool, PrintsOneLineForEachMetric) {
  EXPECT_EQ(output_of("weft-eval out --ref ref"),
            "BLEU = 0.00, 66.7/20.0/0.0/0.0 (BP=1.000, ratio=1.000, hyp_len=6, ref_len=6)\n");
  EXPECT_EQ(output_of("weft-eval --ref ref out --metric chrf"), "chrF = 37.04\n");
  EXPECT_EQ(output_of("gzip < out | weft-eval --ref <(cat ref) --metric wer -o result && cat result"),
            "WER = 33.33 (edits=2, hyp_len=6, ref_len=6)\n");
}

TEST_F(EvalTool, SmoothsOnRequestAndWith13a) {
  EXPECT_THAT(output_of("weft-eval out --ref ref --smooth"), StartsWith("BLEU = 19.30,"));
  EXPECT_THAT(output_of("weft-eval out --ref ref --tokenize 13a"), StartsWith("BLEU = 19.30,"));
}

TEST_F(EvalTool, LowersBothSidesAndThenTokenizesThem) {
  write_file("a", "ÉTÉ, &QUOT;hot&quot; !\n");
  write_file("b", "été , \"HOT\"!\n");
  EXPECT_THAT(output_of("weft-eval a --ref b --lowercase --tokenize 13a"), StartsWith("BLEU = 100.00,"));
  EXPECT_THAT(output_of("weft-eval a --ref b --lowercase --tokenize 13a --metric wer"),
              StartsWith("WER = 0.00"));
  EXPECT_THAT(output_of("weft-eval a --ref b --lowercase"), StartsWith("BLEU = 0.00,"));
  const RunOutcome chrf = run("weft-eval a --ref b --metric chrf --tokenize 13a");
  EXPECT_EQ(chrf.out, output_of("weft-eval a --ref b --metric chrf"));
  EXPECT_THAT(chrf.err, HasSubstr("no effect"));
}

TEST_F(EvalTool, UsesEveryReference) {
  EXPECT_THAT(output_of("weft-eval out --ref ref --ref out"), StartsWith("BLEU = 100.00,"));
}

// The first word looks like a sentence's id, a CR stands inside a line, and each side has an empty line.
TEST_F(EvalTool, KeepsEveryWordAndLineInItsPlace) {
  write_file("a", "0 b c d\n\nx\ne f g h");
  write_file("b", "0 b\rc d\r\ny\r\n\r\ne f g h\r\n");
  EXPECT_EQ(output_of("weft-eval a --ref b"),
            "BLEU = 97.10, 88.9/100.0/100.0/100.0 (BP=1.000, ratio=1.000, hyp_len=9, ref_len=9)\n");
}

TEST_F(EvalTool, ComparesTwoOutputs) {
  EXPECT_EQ(
      output_of("weft-eval out --against out --ref ref --metric chrf"),
      "chrF = 37.04\nchrF = 37.04\np = 1.0000 (difference=+0.00, half_width=0.00, other_half_width=0.00)\n");
  EXPECT_EQ(output_of("weft-eval out --against ref --ref ref --metric chrf"),
            "chrF = 37.04\nchrF = 100.00\np = 0.0010 (difference=-62.96, half_width=0.00, "
            "other_half_width=0.00)\n");
}

TEST_F(EvalTool, DrawsByTheSeedWhateverTheThreads) {
  output_of("seq 300 > r; tr 1 x < r > a; tr 2 x < r > b");
  const std::string compare = "weft-eval a --against b --ref r --metric chrf ";
  EXPECT_EQ(output_of(compare + "--threads 1"), output_of(compare + "--threads 3 --seed 1"));
  EXPECT_NE(output_of(compare), output_of(compare + "--seed 2"));
}

TEST_F(EvalTool, RefusesFilesThatDoNotLineUp) {
  output_of("seq 3 > three; : > empty");
  EXPECT_TRUE(fails_with("weft-eval --ref ref < three", 1, "stdin has 3 lines, ref has 1 line;"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref --ref three", 1, "ref has 1 line, three has 3 lines;"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref --against empty", 1, "empty has 0 lines"));
  EXPECT_TRUE(fails_with("weft-eval empty --ref empty", 1, "empty: there are no lines"));
  EXPECT_TRUE(
      fails_with("seq -s ' ' 800000 > long; weft-eval out --ref long", 1, "long:1: the line is longer"));
}

TEST_F(EvalTool, RefusesWrongUsageAndWrongNames) {
  EXPECT_TRUE(fails_with("weft-eval out", 2, "--ref"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref out", 2, "out"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref --metric ter", 2, "bleu, chrf, wer"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref --tokenize intl", 2, "none, 13a"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref --against ''", 2, "--against"));
  EXPECT_TRUE(fails_with("weft-eval --ref - < out", 2, "stdin can be only one"));
  EXPECT_TRUE(fails_with("weft-eval out --ref absent", 1, "absent: cannot open"));
  EXPECT_TRUE(fails_with("weft-eval out --ref ref -o ref", 1, "also an output"));
}

}  // namespace
}  // namespace weft
