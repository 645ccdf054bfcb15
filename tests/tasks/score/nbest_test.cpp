// Reading n-best lists in every dialect, and adding features to them.
#include "support/files.h"
#include "tasks/score/brief.h"
#include "tasks/score/score_nbest.h"
#include "tasks/score/unigrams.h"

namespace weft {
namespace {

class NbestScoring : public InFolder {
 protected:
  // "a b" scores -7, and with each further model twice as much.
  std::string scored(const std::string& list) {
    Scorers scorers;
    for (size_t i = 0; i < features.names.size(); ++i) {
      const double unit = -(1 << i);
      scorers.push_back(std::make_unique<UnigramScorer>(
          UnigramScorer::Table{{"a", unit}, {"b", 2 * unit}, {"</s>", 4 * unit}, {"<unk>", NAN}},
          std::ssize(sources)));
    }
    SourceReader reader(sources);
    if (is_keyed) reader.join_by_key();
    OutputFile out("out");
    score_nbest(scorers, write_file("list", list), reader, features, {}, out);
    out.commit();
    return without_zero_decimals(read_file("out"));
  }

  std::string refusal(const std::string& list) {
    return error_of([&] { scored(list); });
  }

  NewFeatures features{{"N"}};
  std::vector<std::string> sources;
  bool is_keyed = false;
};

TEST_F(NbestScoring, WritesTheFeatureInTheFormOfEachDialect) {
  // The new feature is in braces.
  for (const std::string line : {
           "0 ||| a b  ||| LM0= -12.5 TM0= -1.2 -3e-4{ N= -7} ||| -4.1",
           "0||| a b  ||| d: 0 -1.5 lm: -12.5{ N: -7}  ||| -4.1",
           "0 ||| a b ||| LM0= -12.5 pl_s1= 2 pl_1,2= 1{ N= -7}",
           "0 ||| a b ||| LM0= -12.5{ N= -7} ||| -4.1 ||| 0=0 1-2=1-2 ||| 0-0 1-2 ",
           "0 ||| a b ||| LM0= -12.5{ N= -7} ||| -4.1 |||  ||| ",
           "0 ||| a |0-0| b |1-2|  ||| lm: -12.5{ N: -7} ||| -4.1",
           "0 ||| a b ||| LanguageModel=-5.4 Rule_x=y=1{ N=-7} ||| -4.1",
           "0 ||| a b ||| -5.4 +1.2{ -7} ||| -4.1",
           "0 ||| a b ||| 0-0 2-1 ||| WordScores= -0.1 -0.9 -0.5 ||| F0= -1.6{ N= -7} ||| -0.4",
           "0 ||| a b ||| 0.9,1e-05 0.2,0.8 ||| F0= -1.6{ N= -7} ||| -0.4",
           "0 ||| a b ||| 0.4{ -7}",
           "0|||<s> a\tb </s>|||{ N=-7}|||1",
           "0 |||  ||| LM0= -1{ N= -4} ||| -1",
       }) {
    const std::string before = line.substr(0, line.find('{')) + line.substr(line.find('}') + 1);
    std::string after = line;
    std::erase_if(after, [](char c) { return c == '{' || c == '}'; });
    EXPECT_EQ(scored(before + "\n"), after + "\n");
  }
}

TEST_F(NbestScoring, KeepsLineEndsBlankLinesAndTheOrderOfIds) {
  EXPECT_EQ(scored("5 ||| a ||| 1\r\n \r\n\n2 ||| b ||| 1 \n5 ||| b ||| 1"),
            "5 ||| a ||| 1 -5\r\n \r\n\n2 ||| b ||| 1 -6 \n5 ||| b ||| 1 -6");
  EXPECT_EQ(scored("0 ||| a ||| 1\r0 ||| b ||| 1\r"), "0 ||| a ||| 1 -5\r0 ||| b ||| 1 -6\r");
  EXPECT_EQ(scored(""), "");
}

TEST_F(NbestScoring, AddsSeveralFeaturesAndTheLength) {
  features = {{"A", "B"}, "Len"};
  EXPECT_EQ(scored("0 ||| a |0-1| b ||| x= 1 ||| 2\n"),
            "0 ||| a |0-1| b ||| x= 1 A= -7 B= -14 Len= 2 ||| 2\n");
}

TEST_F(NbestScoring, FindsSourcesByIdAcrossBatches) {
  sources = {write_file("de", "x\n\nx y\n")};
  std::string list, expected;
  for (int line = 0; line < 9'000; ++line) {  // 81,000 tokens
    const int id = 2 - line % 3;
    list += fmt::format("{} ||| a a a a a a a a ||| 1\n", id);
    expected += fmt::format("{} ||| a a a a a a a a ||| 1 {}\n", id, id == 0 ? -112 : id == 1 ? -12 : -212);
  }
  EXPECT_TRUE(scored(list) == expected);
  EXPECT_THAT(refusal("0 ||| a ||| 1\n3 ||| a ||| 1\n"),
              HasSubstr("list:2: the id 3 needs line 4 of the source, but de ends after line 3"));
}

TEST_F(NbestScoring, PassesAnyIdThroughAndJoinsKeyedSourcesByIt) {
  const std::string list = "spk-2 ||| a ||| 1\n007 ||| a ||| 1\n";
  EXPECT_EQ(scored(list), "spk-2 ||| a ||| 1 -5\n007 ||| a ||| 1 -5\n");
  sources = {write_file("de", "007 <s> x </s>\nunused\nspk-2\tx y\n")};
  EXPECT_THAT(refusal(list),
              AllOf(HasSubstr("list:1: the id 'spk-2'"), HasSubstr("give " + option_name("keyed"))));
  is_keyed = true;
  EXPECT_EQ(scored(list), "spk-2 ||| a ||| 1 -205\n007 ||| a ||| 1 -105\n");
  EXPECT_THAT(refusal("7 ||| a ||| 1\n"), HasSubstr("list:1: the id '7' is not in de"));
}

TEST_F(NbestScoring, NamesTheLineAndTheFault) {
  const auto second = [&](const std::string& line) {
    return refusal("0 ||| a ||| x= 1 2 ||| 3\n" + line + "\n");
  };
  EXPECT_THAT(second("0 ||| a b"), HasSubstr("list:2: '0 ||| a b' has 2 of the 3 fields"));
  EXPECT_THAT(second("junk 0 ||| a ||| x= 1 2"), HasSubstr("list:2: 'junk 0' is no sentence id"));
  EXPECT_THAT(second(" ||| a ||| x= 1 2"), HasSubstr("list:2: '' is no sentence id"));
  EXPECT_THAT(second("0 ||| a ||| b ||| x= 1 2"), HasSubstr("list:2: the field 'b' stands between"));
  EXPECT_THAT(second("0 ||| a ||| x= 1 nan"), HasSubstr("list:2: the feature 'nan'"));
  EXPECT_THAT(second("0 ||| a ||| x= 1"),
              HasSubstr("list:2: the number of values of 'x' is 1 here but 2 on line 1"));
  EXPECT_THAT(second("0 ||| a ||| x= 1 2 y= 3"), HasSubstr("'y' is 1 here but 0 on line 1"));
  EXPECT_THAT(second("0 ||| a ||| x= 1 2 s_1= 1 2"), HasSubstr("list:2: the _ makes 's_1' a sparse feature"));
  EXPECT_THAT(second("0 ||| a ||| x= 1 2 N=1"), HasSubstr("list:2: the list already has a feature 'N'"));
  EXPECT_THAT(refusal("0 ||| a ||| N: 1\n"), HasSubstr("list:1: the list already has a feature 'N'"));
  EXPECT_THAT(second("0 ||| unknown ||| x= 1 2"), HasSubstr("list:2: the score for 'N' is not finite"));
}

// Several threads parse a batch, and some faults are found before that, or after.
TEST_F(NbestScoring, NamesTheFirstOfSeveralFaults) {
  const auto lines = [](const std::string& line) {
    std::string text;
    for (int i = 0; i < 100; ++i) text += line;
    return text;
  };
  const std::string good = lines("0 ||| a ||| 1\n"), unparsed = "0 ||| a\n", far_id = "9 ||| a ||| 1\n";
  sources = {write_file("de", "x\n")};
  EXPECT_THAT(refusal(good + lines(unparsed) + far_id), HasSubstr("list:101: '0 ||| a' has 2"));
  EXPECT_THAT(refusal(good + far_id + good + unparsed), HasSubstr("list:101: the id 9"));
  EXPECT_THAT(refusal(lines("0-1 a\n") + "9-1 a\nno key\n"), HasSubstr("list:101: the id 9"));
  EXPECT_THAT(refusal(lines("0-1 a\n") + "no key\n9-1 a\n"), HasSubstr("list:101: 'no' is no key"));
}

}  // namespace
}  // namespace weft
