// weft-tokenize and weft-phrases, as a user runs them.
#include "support/shell.h"

namespace weft {
namespace {

class TextTools : public InFolder {
 protected:
  // "new york" scores (8 - 5) / 8 / 8 * 2,428, which is 113.8.
  TextTools() {
    output_of("{ printf 'in  new york\\r\\n%.0s' {1..8}; echo; seq 2400; echo in in in in; } > text");
  }

  const std::string summary = " | uniq | sed -n '1,3p; $='", joined = "in new_york\n\n1\n2403\n";
};

TEST_F(TextTools, TokenizeGivesALineForEachLineInAnyLocale) {
  write_file("a", "Voilà, ÉTÉ!\r\n\r\nlast");
  EXPECT_EQ(output_of("gzip < a | LC_ALL=C weft-tokenize --lowercase a - --threads 3"),
            "voilà , été !\n\nlast\nvoilà , été !\n\nlast\n");
  EXPECT_TRUE(fails_with("weft-tokenize a -o a", 1, "also an output"));
  EXPECT_TRUE(fails_with("seq 900000 | gzip | head -c -9 | weft-tokenize --quiet -o out", 1, "stdin"));
  EXPECT_TRUE(
      fails_with("seq 900000 > long; weft-tokenize long --threads 4 --quiet > /dev/full", 1, "no space"));
  EXPECT_THAT(list_folder(), ElementsAre("a", "long", "text"));
}

TEST_F(TextTools, AnswerEachLineOfAnotherProgram) {
  write_file("saved", "weft-phrases 1\nnew york\n");
  EXPECT_EQ(output_of(R"(
      coproc { weft-tokenize --lowercase | weft-phrases --load saved; }
      for line in 'New York!' '' 'York, new'; do
        echo "$line" >&${COPROC[1]} && read -t 60 answer <&${COPROC[0]} && echo "$answer"
      done)"),
            "new_york !\n\nyork , new\n");
}

TEST_F(TextTools, PhrasesReadsFilesAndPipesAndKeepsEveryLine) {
  EXPECT_EQ(output_of("weft-phrases text" + summary), joined);
  EXPECT_EQ(
      output_of("sed -n 4,6p text > b; tail +7 text | gzip | weft-phrases <(head -3 text) b - --temp-dir ." +
                summary),
      joined);
  EXPECT_EQ(output_of("echo too small | weft-phrases; weft-phrases /dev/null"), "too small\n");
  EXPECT_EQ(run("printf 'a\\351 b\\n' | weft-phrases --quiet 2>&1 | grep -ac UTF-8").out, "1\n");
  EXPECT_TRUE(fails_with("TMPDIR=absent weft-phrases < text", 1, "absent: cannot make a temporary file"));
  EXPECT_THAT(list_folder(), ElementsAre("b", "text"));
}

TEST_F(TextTools, ForgetTheSameWordsOnAnyThreadsAndFromAPipe) {
  output_of("awk 'BEGIN { for (i = 0; i < 200000; ++i) print int(rand() ^ 3 * 90000) }' > many");
  const std::string count = "weft-vocab --memory 1M --min-count 1 2>&1 ";
  const std::string alone = output_of(count + "many --threads 1");
  EXPECT_THAT(alone.substr(0, 200), HasSubstr("outgrew"));
  EXPECT_TRUE(output_of(count + "many --threads 5") == alone);
  EXPECT_TRUE(output_of("dd if=many bs=999 status=none | " + count + "--threads 3") == alone);
}

TEST_F(TextTools, FitTheirDefaultMemoryToATightLimit) {
  if (run("ulimit -v 40000; weft-vocab --version").status != 0) GTEST_SKIP();  // as with a sanitizer
  output_of("seq 500000 > many; seq 99 | sed 's,.*,a,' >> many");
  EXPECT_EQ(output_of("ulimit -v 40000; weft-vocab many --threads 2 2> /dev/null | tail -1"), "a 99\n");
  output_of("awk 'BEGIN { for (i = 0; i < 900000; ++i) printf \"%d \", rand() * 2000 }' > pairs");
  EXPECT_TRUE(
      fails_with("ulimit -v 40000; weft-phrases pairs --min-count 0 --threshold 0 --threads 1 --quiet", 1,
                 "raise --threshold"));
}

TEST_F(TextTools, ThatCountWordsAllTakeATemporaryFolder) {
  write_file("shared", "temp-dir = .\n");
  for (const std::string tool : {"vocab", "classes", "ngram"})
    EXPECT_EQ(run("weft-" + tool + " text --config shared").status, 0) << tool;
  EXPECT_TRUE(fails_with("weft-nmt --temp-dir absent", 1, "absent: cannot make a temporary file"));
}

TEST_F(TextTools, PhrasesObeysItsLimits) {
  for (const std::string limit :
       {"--threshold 114", "--min-count 6", "--max-vocab 2", "--vocab <(echo new 1)"})
    EXPECT_EQ(output_of("weft-phrases text " + limit + " | sed -n 1p"), "in new york\n") << limit;
  EXPECT_EQ(output_of("weft-phrases text --threshold 70 | sed -n 1p"), "in_new york\n");
  EXPECT_TRUE(fails_with("weft-phrases text --vocab <(echo other 1)", 1, "none of the words"));
  EXPECT_TRUE(fails_with("weft-phrases text --threshold -1", 2, "--threshold"));
}

TEST_F(TextTools, PhrasesTakesWord2phrasesCommandLine) {
  EXPECT_EQ(
      output_of("weft-phrases -train text -output out -min-count 6 -threshold 70 -debug 0 2>&1; cat out" +
                summary),
      joined);
  EXPECT_TRUE(fails_with("weft-phrases -train text", 2, "-output is missing"));
  EXPECT_TRUE(fails_with("weft-phrases -train text --save p", 2, "unknown flag"));
}

TEST_F(TextTools, PhrasesAreSavedAndLoaded) {
  EXPECT_EQ(output_of("weft-phrases text --threshold 70 --save p -o /dev/null && cat p"),
            "weft-phrases 1\nnew\tyork\t113.8125\nin\tnew\t75.875\n");
  EXPECT_EQ(output_of("weft-info p"), "kind: phrases\nphrases: 2\n");
  EXPECT_EQ(output_of("echo in new york new york | weft-phrases --load p"), "in_new york new_york\n");
  EXPECT_EQ(output_of("weft-phrases text --load p --threshold 100" + summary), joined);

  EXPECT_TRUE(fails_with("weft-phrases text --load text", 1, "text:1: a file of phrases begins with"));
  EXPECT_TRUE(fails_with("weft-phrases text --load <(echo weft-phrases 2)", 1, "use a newer weft"));
  EXPECT_TRUE(
      fails_with("echo new york city >> p; weft-phrases text --load p", 1, "p:4: 'new york city' is not"));
  EXPECT_TRUE(fails_with("weft-phrases text --load p --min-count 2", 2, "do not go together"));
  EXPECT_TRUE(fails_with("weft-phrases text --save text", 1, "also an output"));
  EXPECT_TRUE(fails_with("weft-phrases text --save -", 2, "cannot both go to stdout"));
}

TEST(StoredFiles, OfPhrasesStillJoinTheirWords) {
  EXPECT_EQ(
      output_of("echo 'são paulo or new york times # 1' | weft-phrases --load tests/stored/phrases-1.txt"),
      "são_paulo or new_york times #_1\n");
}

}  // namespace
}  // namespace weft
