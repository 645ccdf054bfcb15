// The parts of tokenizer.json, on vocabularies small enough to check by eye, and SentencePiece files.
#include "support/files.h"
#include "text/model_tokenizer.h"
#include "text/pieces.h"

namespace weft {
namespace {

class ModelTokenizers : public InFolder {
 protected:
  // The tokens are numbered in their order, and `model` has the other members of the BPE model.
  void load(const Names& tokens, const std::string& model, const std::string& rest = "\"version\": \"1.0\"") {
    Names entries;
    for (const std::string& token : tokens)
      entries.push_back(fmt::format("\"{}\": {}", token, entries.size()));
    tokenizer = read_tokenizer_json(write_file(
        "tokenizer.json",
        fmt::format(R"({{"model": {{"vocab": {{{}}}, {}}}, {}}})", join_list(entries), model, rest)));
  }

  std::string split(std::string_view text, TextPosition position = TextPosition::start) const {
    Names tokens;
    for (const Id id : tokenizer->encode(text, position)) tokens.push_back(tokenizer->tokens()[id]);
    return join_list(tokens, "|");
  }

  std::string round_trip(std::string_view text) const {
    std::string spelt;
    for (const Id id : tokenizer->encode(text, TextPosition::continuation)) spelt += tokenizer->text_of(id);
    return spelt;
  }

  static constexpr const char* no_merges = R"("merges": [])";
  std::unique_ptr<ModelTokenizer> tokenizer;
};

TEST_F(ModelTokenizers, MergeByRankAndThenFromTheLeft) {
  const Names tokens = {"a", "b", "c", "ab", "bc", "aa", "abc"};
  load(tokens, R"("merges": ["b c", "a b", "a a"])");
  EXPECT_EQ(split("abc"), "a|bc");
  EXPECT_EQ(split("aaaaab"), "aa|aa|ab");
  EXPECT_EQ(split("a?b"), "ab") << "a character without a token is dropped";
  EXPECT_EQ(tokenizer->encode(std::string(100'001, 'a'), TextPosition::start).size(), 50'001);
  load(tokens, R"("merges": [["b", "c"]], "ignore_merges": true)");
  EXPECT_EQ(split("abc"), "abc");
  EXPECT_EQ(split("abcc"), "a|bc|c");
}

TEST_F(ModelTokenizers, SplitBytesByThePatternAfterNfc) {
  load({"a", "1", "11", "Ġ", "Ġa", "ĠĠ", "Ã", "©", "ÿ"}, R"("merges": ["Ġ Ġ", "Ġ a", "1 1"])",
       R"("normalizer": {"type": "NFC"}, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Split", "pattern": {"Regex": "\\p{N}{1,3}"}, "behavior": "Isolated"},
          {"type": "ByteLevel", "add_prefix_space": false}]})");
  EXPECT_EQ(split("a   a  "), "a|ĠĠ|Ġa|ĠĠ");
  EXPECT_EQ(split("1111"), "11|1|1");
  EXPECT_EQ(round_trip(" e\u0301 \xFF"), " é \xFF");
}

TEST_F(ModelTokenizers, PutASpaceOnlyBeforeTheStartAndFallBackOnBytes) {
  const Names tokens = {"<unk>", "▁", "a", "▁a", "<0xC3>", "<0xA9>"};
  const std::string model =
      R"("merges": ["▁ a"], "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true)";
  load(tokens, model,
       R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
                         {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]})");
  EXPECT_EQ(split(" aéxy a"), "▁|▁a|<0xC3>|<0xA9>|<unk>|▁a");
  EXPECT_EQ(round_trip("a é"), "a é");
  load(tokens, model,
       R"("pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"})");
  EXPECT_EQ(split("a a"), "▁a|▁a");
  EXPECT_EQ(split(" a"), "▁a");
  EXPECT_EQ(split("a a", TextPosition::continuation), "a|▁a");
}

TEST_F(ModelTokenizers, FindAddedTokensUnlessTheyAreSpecial) {
  load({"<", ">", "s", "t", " "}, no_merges, R"("added_tokens": [{"id": 5, "content": "<s>", "special": true},
       {"id": 6, "content": "<t"}, {"id": 7, "content": "<t>", "lstrip": true, "rstrip": true}])");
  EXPECT_EQ(split("<s> <t s  <t>  s"), "<|s|>| |<t| |s|<t>|s");
  EXPECT_EQ(tokenizer->text_of(5), "");
}

TEST_F(ModelTokenizers, RefuseByNameWhatIsNotImplemented) {
  const auto refusal = [&](const std::string& model, const std::string& rest = "\"a\": 1") {
    return error_of([&] { load({"a"}, model, rest); });
  };
  EXPECT_THAT(refusal(R"("type": "Unigram")"), HasSubstr("'Unigram'"));
  EXPECT_THAT(refusal(R"("dropout": 0.1)"), HasSubstr("'dropout'"));
  EXPECT_THAT(refusal(R"("merges": ["a a"])"), HasSubstr("'aa'"));
  EXPECT_THAT(refusal(R"("merges": [,])"), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal(no_merges, R"("normalizer": {"type": "Lowercase"})"), HasSubstr("'Lowercase'"));
  EXPECT_THAT(refusal(no_merges, R"("pre_tokenizer": {"type": "Whitespace"})"), HasSubstr("'Whitespace'"));
  EXPECT_THAT(refusal(no_merges, R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\h"}})"),
              HasSubstr("\\h"));
  EXPECT_THAT(refusal(no_merges, R"("added_tokens": [{"id": 1, "content": "b", "single_word": true}])"),
              HasSubstr("'single_word'"));
}

TEST_F(ModelTokenizers, ReadASentencePieceFile) {
  CorpusSource source;
  source.paths = {write_file("text", "the cat sat\nthe cat\n")};
  source.limits = {.min_count = 0};
  const PieceModel pieces = PieceModel::train(read_sentences(source), 300, /*uses_nfc=*/false, "text");
  tokenizer = read_sentencepiece(write_file("tokenizer.model", pieces.bytes()), /*adds_space=*/true);
  EXPECT_EQ(split("the cat é"), join_list(pieces.split({"the", "cat", "é"}), "|"));
  EXPECT_EQ(split(" cat", TextPosition::continuation), split("cat"));
  EXPECT_EQ(round_trip("the é </s>"), "the é </s>");
}

}  // namespace
}  // namespace weft
