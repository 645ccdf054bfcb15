// weft-classes, as a user runs it.
#include "support/shell.h"

namespace weft {
namespace {

class ClassesTool : public InFolder {
 protected:
  // Every sentence of an article, a noun and a verb, and two nouns that occur once.
  ClassesTool() {
    output_of("printf '%s\\n' {the,a}' '{cat,dog,hen}' '{sits,runs} 'the yak runs' 'a gnu sits' > text");
  }

  // Prints each class's words on a line, whatever the classes' numbers.
  const std::string groups =
      R"( | awk -F'\t' '{ g[$2] = g[$2] $1 " " } END { for (k in g) print g[k] }' | LC_ALL=C sort)";
};

TEST_F(ClassesTool, FindsThePartsOfSpeech) {
  EXPECT_EQ(output_of("gzip < text | weft-classes --classes 4" + groups),
            "</s> \ncat dog hen <unk> \nsits runs \nthe a \n");
}

TEST_F(ClassesTool, BinsByFrequencyIntoTheSquareRootOfTheVocabulary) {
  EXPECT_EQ(output_of("weft-classes text --method frequency -o classes && cat classes"),
            "</s>\t0\nthe\t0\nsits\t0\nruns\t1\na\t1\ncat\t1\ndog\t2\nhen\t2\n<unk>\t2\n");
}

TEST_F(ClassesTool, TakesTheVocabularyOptions) {
  EXPECT_EQ(output_of("weft-classes text --min-count 1 --classes 99 | cut -f2 | uniq | wc -l"), "11\n");
  EXPECT_EQ(output_of("weft-classes text --classes 1 --vocab <(weft-vocab text --max-vocab 1)"),
            "<unk>\t0\n</s>\t0\nthe\t0\n");
}

TEST_F(ClassesTool, LeavesNoFileWhenItFails) {
  EXPECT_TRUE(fails_with("weft-classes text --classes 0 -o classes", 2, "--classes"));
  EXPECT_TRUE(fails_with("weft-classes text --method brown -o classes", 2, "exchange"));
  EXPECT_TRUE(fails_with("weft-classes text --min-count 99 -o classes", 1, "lower --min-count"));
  EXPECT_THAT(list_folder(), ElementsAre("text"));
}

}  // namespace
}  // namespace weft
