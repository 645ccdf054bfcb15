// The rules of weft-tokenize. Users' models depend on them, so an expectation here must never change.
#include "text/tokenize.h"

#include "compute/random.h"
#include "support/files.h"

namespace weft {
namespace {

class Tokenizing : public InFolder {
 protected:
  static std::string tokenized(std::string_view raw, bool lowercase = false,
                               size_t block_size = TextBlocks::usual_block_size) {
    OutputFile out("tokens");
    TextBlocks text({write_file("raw", raw)}, block_size);
    tokenize_text(text, lowercase, out);
    out.commit();
    return read_file("tokens");
  }

  static void expect_tokens(const std::vector<std::pair<std::string, std::string>>& cases,
                            bool lowercase = false) {
    for (const auto& [raw, tokens] : cases) EXPECT_EQ(tokenized(raw, lowercase), tokens + "\n");
  }

  static std::string jumble() {
    const std::vector<std::string> parts = {"a",      "Bc",     "7",      "é", "Σ", " ",    " ",      " ",
                                            "\u00A0", "\t",     ".",      ",", "'", "’",    "-",      "_",
                                            "(",      ")",      "<",      ">", "/", "www.", "ftp://", "।",
                                            "\u0301", "\u200D", "\u00AD", "👍", "🇩", "\n"};
    std::string raw;
    for (int i = 0; i < 20'000; ++i) raw += parts[random_bits(1, i) % parts.size()];
    return raw;
  }
};

TEST_F(Tokenizing, SplitsOffPunctuationOfAnyScript) {
  expect_tokens({{"\"Stop!\" (he said); why?!", "\" Stop ! \" ( he said ) ; why ? !"},
                 {"«Oui», „ja“—¿qué?…", "« Oui » , „ ja “ — ¿ qué ? …"},
                 {"यह हिन्दी है। ठीक॥", "यह हिन्दी है । ठीक ॥"},
                 {"مرحبا، كيف؟ 안녕。", "مرحبا ، كيف ؟ 안녕 。"},
                 {"$5, 50% -3°C a+b and/or", "$ 5 , 50 % - 3 ° C a + b and / or"},
                 {"well...no--yes ==== ))", "well ... no -- yes ==== ) )"}});
}

TEST_F(Tokenizing, KeepsWordsAndNumbersWhole) {
  for (const char* whole :
       {"don't e-mail new_york AT&T col·legi ann.lee@example.org U.S. e.g. т.е.",
        "3.14 1,000 12:30 1/2 2026-12-25 v1.2 ١٢٫٥ १,०००", "cafe\u0301 می\u200Cروم צה\"ל ג׳"})
    expect_tokens({{whole, whole}});
  expect_tokens({{"'tis the dogs' pre- _it_ a,b 1,a 3. Mr. A. U.S...",
                  "' tis the dogs ' pre - _ it _ a , b 1 , a 3 . Mr . A . U.S ..."},
                 {"‘don’t’ e\u2011mail", "‘ don't ’ e-mail"}});
}

TEST_F(Tokenizing, KeepsAddressesPlaceholdersAndEmojiWhole) {
  expect_tokens({{"(https://a.org/x_(y)?q=1&r=é#z).", "( https://a.org/x_(y)?q=1&r=é#z ) ."},
                 {"«WWW.a.org/b/», <ftp://a> http://", "« WWW.a.org/b/ » , < ftp://a > http : / /"},
                 {"<s> a<unk>, <NUM_2></s> <3 <a b>", "<s> a <unk> , <NUM_2> </s> < 3 < a b >"},
                 {"ok👍🏽👩\u200D🔬🇩🇪🇫🇷❤\uFE0Fyes",
                  "ok 👍🏽 👩\u200D🔬 🇩🇪 🇫🇷 ❤\uFE0F yes"}});
}

TEST_F(Tokenizing, TakesAnySpaceButOnlyALineEndEndsALine) {
  expect_tokens({{" a\u00A0b\u3000c\u2028d\u0085e\u200Bf\1g \t\r\n\n\u00A0\nh ", "a b c d e f g\n\n\nh"},
                 {"hy\u00ADphen \u200Fword\u200E. \uFEFF", "hyphen word ."}});
  EXPECT_EQ(tokenized(""), "");
}

TEST_F(Tokenizing, KeepsBytesThatAreNotUtf8AsLetters) {
  EXPECT_THAT(messages_of([] {
                expect_tokens({{"CAF\xC9, \xA0\xAB!\xE2\x80", "caf\xC9 , \xA0\xAB ! \xE2\x80"}}, true);
              }),
              HasSubstr("raw:1: bytes that are not UTF-8"));
}

TEST_F(Tokenizing, LowersEveryScript) {
  expect_tokens({{"The ÉCOLE, МИР İzmir ẞ <UNK> ΣΟΦΟΣ. Σ", "the école , мир izmir ß <unk> σοφος . σ"}}, true);
}

TEST_F(Tokenizing, ChangesNothingASecondTime) {
  for (const bool lowercase : {false, true}) {
    const std::string once = tokenized(jumble(), lowercase);
    EXPECT_EQ(split_lines(tokenized(once, lowercase)), split_lines(once));
  }
}

// The reader hands over a quarter of a megabyte at once, so some blocks of this line have no token at all.
TEST_F(Tokenizing, JoinsTheBlocksOfALongLineWithOneSpace) {
  std::string gap, words, tokens;
  for (int i = 0; i < 200'000; ++i) {
    gap += "\u00A0 ";
    words += "a, ";
    tokens += " a ,";
  }
  EXPECT_TRUE(tokenized(gap + "b " + gap + words + gap + "\nc", false, 1) == "b" + tokens + "\nc\n");
}

}  // namespace
}  // namespace weft
