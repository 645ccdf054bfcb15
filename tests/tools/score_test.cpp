// What weft-score refuses before it has a model to score with.
#include "formats/model_file.h"
#include "support/backend.h"
#include "support/shell.h"

namespace weft {
namespace {

class ScoreTool : public InFolder {
 protected:
  ScoreTool() { write_file("text", "a b\n"); }
};

TEST_F(ScoreTool, WrongUsageHasStatusTwo) {
  EXPECT_TRUE(fails_with("weft-score text", 2, "--model"));
  EXPECT_TRUE(fails_with("weft-score -m m text --fields logprob,size", 2, "logprob,mean,tokens,oov,text"));
  EXPECT_TRUE(fails_with("weft-score -m m text --per-word --perplexity", 2, "choose one"));
  EXPECT_TRUE(fails_with("weft-score -m m text --next 0", 2, "--next"));
  EXPECT_TRUE(fails_with("weft-score -m m text --unk none", 2, "shared, plain"));
  EXPECT_TRUE(fails_with("weft-score -m - < text", 2, "stdin cannot hold both"));
  EXPECT_TRUE(fails_with("weft-score -m m --source - < text", 2, "both a source and the text"));
  EXPECT_TRUE(fails_with("weft-score -m m text --stream --no-eos", 2, "leave out --no-eos"));
  EXPECT_TRUE(fails_with("weft-score -m m text --name LM1", 2, "--nbest"));
  EXPECT_TRUE(
      fails_with("weft-score -m m text --nbest --name my_lm", 2, "a letter, then letters and digits"));
  EXPECT_TRUE(fails_with("weft-score -m m -m m text --nbest --name LM1", 2, "2 and 1"));
  EXPECT_TRUE(fails_with("weft-score -m m text --nbest --name A --length A", 2, "its own name"));
  EXPECT_TRUE(fails_with("weft-score -m m text --mix 0.5,0.5", 2, "1 and 2"));
  EXPECT_TRUE(fails_with("weft-score -m m -m m text --mix 1,-1", 2, "0.7,0.3"));
}

TEST_F(ScoreTool, FindsWrongNamesBeforeItLoadsAModel) {
  EXPECT_TRUE(fails_with("weft-score -m text text absent", 1, "absent: cannot open"));
  EXPECT_TRUE(fails_with("weft-score -m text -m absent text", 1, "absent: cannot open"));
  EXPECT_TRUE(fails_with("weft-score -m text -o text", 1, "also an output"));
}

TEST_F(ScoreTool, RefusesWhatIsNoLanguageModel) {
  SKIP_WITHOUT_DEVICE();
  OutputFile out("m.weft");
  ModelFile("tagger").write(out);
  out.commit();
  EXPECT_TRUE(fails_with("weft-score -m m.weft text", 1, "the kind 'tagger'"));
  EXPECT_TRUE(fails_with("weft-score -m text m.weft", 1, "text: this is not a .weft model"));
}

}  // namespace
}  // namespace weft
