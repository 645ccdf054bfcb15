// The threaded pass over records: order, copies, annotations, labels and broken records.
#include "text/record_stream.h"

#include <unistd.h>

#include <future>

#include "base/threads.h"
#include "support/files.h"

namespace weft {
namespace {

using namespace std::string_literals;

class RecordPass : public InFolder {
 protected:
  RecordPass() { set_thread_count(3); }
  ~RecordPass() override { set_thread_count(0); }

  // What the pass writes, also before an error. It copies the records, or annotates them with `values`.
  std::string copied(const Names& files, const std::string& output = "out") {
    Names paths;
    for (const std::string& bytes : files)
      paths.push_back(write_file(fmt::format("in{}", paths.size()), bytes));
    OutputFile out(output);
    const auto work = [&](RecordBatch& batch, int) {
      for (const ParsedRecord& record : batch.records())
        values.empty() ? batch.copy(record) : batch.annotate(record, values);
      batch.in_order = [&] {
        for (const ParsedRecord& record : batch.records())
          seen.push_back(fmt::format("{} {} [{}]", record.number, record.text, join_list(record.labels)));
      };
    };
    seen.clear();
    said = messages_of([&] {
      error = error_of([&] { RecordStream(paths, options, true).for_each_batch("", &out, work); });
    });
    out.commit();
    return read_file(output);
  }

  RecordOptions options{.format = {.field = "text"}};
  std::vector<FieldValue> values;
  Names seen;
  std::string error, said;
};

TEST_F(RecordPass, CopiesRecordsByteForByte) {
  const std::string json =
      "{ \"n\":1.10e+2, \"text\" : \"\\u00e9\0\",\"big\":123456789012345678901234 } \r\n"s;
  EXPECT_EQ(copied({json + "\n" + json}), json + json);
  EXPECT_THAT(seen, ElementsAre("1 é  []", "2 é  []"));

  const std::string header = "\uFEFFid;\"text\"\r\n", rows = "1; \"a\r\n\"\"b\" \r\n2;5\" disk;\r\n";
  EXPECT_EQ(copied({header + rows, "", header, header + rows}), header + rows + rows);
  EXPECT_EQ(copied({header}), header);

  options.format = {};
  EXPECT_EQ(copied({"a\0b \xFF\r\n\nlast"s, "next\n"}), "a\0b \xFF\r\n\nlast\nnext\n"s);
  EXPECT_EQ(seen.front(), "1 a b \xFF []");
}

TEST_F(RecordPass, RefusesToMixOrMisnameFormats) {
  EXPECT_EQ(copied({"text,id\na,1\n", "id,text\n2,b\n"}), "text,id\na,1\n");
  EXPECT_THAT(error, HasSubstr("in1: its format or header differs"));
  copied({"text,id\na,1\n", "{\"text\": \"b\"}\n"});
  EXPECT_THAT(error, HasSubstr("in1: its format or header differs"));
  copied({"{\"text\": \"b\"}\n"}, "out.csv");
  EXPECT_THAT(error, HasSubstr("end the name in .jsonl"));
}

TEST_F(RecordPass, AnnotatesJsonWithEscapedValues) {
  const std::string record = "{\"text\": \"}\", \"m\": {\"x\": 1.0} } \n";
  options.annotation = {"a\"b"};
  values = {std::string_view("=é\"\\\n\xFF")};
  EXPECT_EQ(copied({record}), R"({"text": "}", "m": {"x": 1.0} ,"a\"b":"=é\"\\\u000a\ufffd"} )"
                              "\n");
  options.annotation = {"x", {"n", "p", "l"}};
  values = {Index{3}, std::vector{0.5, HUGE_VAL}, std::vector<std::string_view>{"a", "b"}};
  EXPECT_THAT(copied({record}), HasSubstr(R"( ,"x":{"n":3,"p":[0.500000,null],"l":["a","b"]}} )"));
  options.annotation = {"m"};
  options.skips_broken = true;
  EXPECT_EQ(copied({record}), "");
  EXPECT_THAT(error, HasSubstr("in0:1: the record has a field 'm' already"));
}

TEST_F(RecordPass, AnnotatesTablesUnderTheNewHeaderAndMakesNoFormula) {
  options.annotation = {"@x", {"a", "b"}};
  values = {std::string_view("=1+\"2\""), -1.5};
  const std::string cells = R"(,"'=1+""2""",-1.500000)";
  EXPECT_EQ(copied({"text,n\r\n\"a\nb\",\"1,2\" \r\nshort\r\nlong,2,,\r\n"}),
            fmt::format("text,n,'@x.a,'@x.b\r\n\"a\nb\",\"1,2\" {0}\r\nshort,{0}\r\nlong,2{0},,\r\n", cells));
  options.annotation = {"x"};
  values = {std::string_view("-1")};
  EXPECT_EQ(copied({"text\na, b\nc\n"}), "text,x\n\"a, b\",-1\nc,-1\n");
  copied({"text,x\na,b\n"});
  EXPECT_THAT(error, HasSubstr("in0:1: there is a column 'x' already"));
  options.format = {};
  EXPECT_EQ(copied({"a b\n"}), "a b\t-1\n");
}

TEST_F(RecordPass, ReadsALabelOrAList) {
  options.label_field = "m.y";
  copied({R"({"text": "a", "m": {"y": " big cat "}}
             {"m": {"y": ["p", 2, null, ""]}, "text": "b"}
             {"text": "c", "m.y": NaN}
             {"text": "d", "m": {"y": true}}
             {"text": "e", "m": {"y": [["p"]]}})"});
  EXPECT_THAT(seen, ElementsAre("1 a [big cat]", "2 b [p,2]", "3 c []", "4 d [true]"));
  EXPECT_THAT(error, HasSubstr("in0:5: the field 'm.y' is no label"));
  options.label_field = "y";
  copied({"text;Y\na; p q \nb;['p', \"it's\"]\nc;[1 2]\nd;[noise]\ne;\nf;[]\ng;['p]\nh\n"});
  EXPECT_THAT(seen, ElementsAre("1 a [p q]", "2 b [p,it's]", "3 c [1,2]", "4 d [[noise]]", "5 e []", "6 f []",
                                "7 g [['p]]"));
  EXPECT_THAT(error, HasSubstr("in0:9: the row ends before the column 'y'"));
  copied({"text;y\na;['caf\\u00e9', '\\ud83d\\ude00', 'p\\'q']\nb;('p',)\nc;{'p', 'q'}\nd;(1)\n"});
  EXPECT_THAT(seen, ElementsAre("1 a [caf\u00E9,\U0001F600,p'q]", "2 b [p]", "3 c [p,q]", "4 d [(1)]"));
  copied({"text,label\n"});
  EXPECT_THAT(error, HasSubstr("in0:1: the header has no column 'y'"));
}

TEST_F(RecordPass, KeepsTheOrderAndStopsAtTheFirstBrokenRecordOrSkipsThem) {
  std::string good;  // of several batches
  for (int i = 1; i <= 9000; ++i) good += fmt::format("{{\"text\": \"{:20}\"}}\n", i);
  const std::string text = good + "{\"text\": \"cut\n" + good + "{\"id\": 1}\n";
  EXPECT_TRUE(copied({text}) == good);
  EXPECT_THAT(error, StartsWith("in0:9001: "));

  options.skips_broken = true;
  EXPECT_TRUE(copied({text}) == good + good);
  EXPECT_THAT(said, HasSubstr("skipped 2 of 18,002 records as broken; the first is in0:9001: "));
  EXPECT_EQ(seen.back(), fmt::format("18001 {:20} []", 9000));
  EXPECT_EQ(copied({"ut\"}\n{\"text\": \"a\"}\n"}), "{\"text\": \"a\"}\n");
  EXPECT_EQ(copied({"id,text\n1,\"a\n2,b\",c\n3,\"d\n4,e\n"}), "id,text\n4,e\n");
  EXPECT_THAT(said, HasSubstr("skipped 2 of 3"));
  copied({"{\"body\": \"a\"}\n"});
  EXPECT_THAT(error, HasSubstr("has no field 'text'"));
}

// The pipe stays open, so a pass that waited for a full batch, or for more input after an error, would hang.
TEST_F(RecordPass, AnswersALivePipeRecordByRecord) {
  std::array<int, 2> questions{}, answers{};
  ASSERT_TRUE(pipe(questions.data()) == 0 && pipe(answers.data()) == 0);
  const std::array ends = {Descriptor(questions[0]), Descriptor(questions[1]), Descriptor(answers[0]),
                           Descriptor(answers[1])};
  std::future<std::string> pass = run_async([&] {
    OutputFile out(fmt::format("/dev/fd/{}", answers[1]));
    RecordStream in({fmt::format("/dev/fd/{}", questions[0])}, options);
    return error_of([&] {
      in.for_each_batch("", &out, [](RecordBatch& batch, int) {
        for (const ParsedRecord& record : batch.records()) batch.output += record.text;
      });
    });
  });
  for (const char text : {'a', 'b', 'c'}) {
    const std::string record = fmt::format("{{\"text\": \"{}\"}}\n\n", text);
    char answer = 0;
    EXPECT_EQ(write(questions[1], record.data(), record.size()), std::ssize(record));
    EXPECT_EQ(read(answers[0], &answer, 1), 1);
    EXPECT_EQ(answer, text);
  }
  EXPECT_EQ(write(questions[1], "{\n", 2), 2);
  EXPECT_THAT(pass.get(), HasSubstr(":7: "));
}

}  // namespace
}  // namespace weft
