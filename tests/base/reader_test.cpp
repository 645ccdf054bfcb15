// The one reader: every way of saving a text gives the same lines.
#include "base/line_reader.h"

#include "base/input_file.h"
#include "support/encodings.h"
#include "support/shell.h"

namespace weft {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

// Delivers one byte at a time, as the slowest pipe would, and fails a read past what has been "typed".
class Trickle final : public ByteSource {
 public:
  Trickle(std::string bytes, bool ends) : bytes_(std::move(bytes)), ends_(ends) {}

  size_t read(std::span<char> room) override {
    if (at_ == bytes_.size() && !ends_) throw Error("would wait");
    return at_ == bytes_.size() ? 0 : bytes_.copy(room.data(), 1, at_++);
  }
  Index file_offset() const override { return static_cast<Index>(at_); }

 private:
  std::string bytes_;
  bool ends_;
  size_t at_ = 0;
};

LineReader trickle(const std::string& bytes, bool ends = true) {
  return LineReader(ByteReader("pipe", std::make_unique<Trickle>(bytes, ends)));
}

Lines lines_of(LineReader in) {
  Lines lines;
  for (std::string_view line; in.next(line);) lines.emplace_back(line);
  return lines;
}

Lines read_lines(const std::string& bytes) { return lines_of(LineReader(write_file("in.txt", bytes))); }

using Reader = InFolder;

TEST_F(Reader, GivesTheSameLinesHoweverTheFileWasSaved) {
  const Lines expected = {"a café", "", "😀 b"};
  for (const std::string& bytes :
       {"a café\n\n😀 b\n"s, "a café\n\n😀 b"s, "a café\r\n\r\n😀 b\r\n"s, "a café\r\r😀 b\r"s,
        "\xEF\xBB\xBF"
        "a café\n\n😀 b\n"s,
        as_utf16("\uFEFFa café\r\n\r\n😀 b"), as_utf16("\uFEFFa café\n\n😀 b\n", /*big_endian=*/true)}) {
    const auto read_all_ways = [&] {
      EXPECT_EQ(read_lines(bytes), expected);
      EXPECT_EQ(read_lines(gzipped(bytes)), expected);
      EXPECT_EQ(read_lines(gzipped(bytes.substr(0, 7)) + gzipped("") + gzipped(bytes.substr(7)) + "\0\0"s),
                expected);
      EXPECT_EQ(lines_of(trickle(bytes)), expected);
    };
    EXPECT_EQ(messages_of(read_all_ways), "");
  }
}

TEST_F(Reader, FindsNoLinesInAnEmptyFile) {
  EXPECT_THAT(read_lines(""), IsEmpty());
  EXPECT_THAT(read_lines(gzipped("")), IsEmpty());
  EXPECT_THAT(read_lines("\xEF\xBB\xBF"), IsEmpty());
}

TEST_F(Reader, LeavesAStrayCrInItsLine) { EXPECT_THAT(read_lines("a\rb\nc\n"), ElementsAre("a\rb", "c")); }

TEST_F(Reader, AnswersALineWithoutWaitingForMore) {
  for (const std::string text : {"a\n", "B\r\n"}) {
    LineReader in = trickle(text, /*ends=*/false);
    std::string_view line;
    ASSERT_TRUE(in.next(line));
    EXPECT_EQ(line, text.substr(0, 1));
  }
}

TEST_F(Reader, KeepsInvalidBytesAndWarnsOnce) {
  Lines lines;
  const std::string said = messages_of([&] { lines = read_lines("ok\ncaf\xE9 noir\nth\xE9\n"); });
  EXPECT_THAT(lines, ElementsAre("ok", "caf\xE9 noir", "th\xE9"));
  EXPECT_THAT(split_lines(said), ElementsAre(AllOf(HasSubstr("in.txt:2:"), HasSubstr("Latin-1"))));
  EXPECT_THAT(messages_of([] { read_lines("\xEC\xE8\xF0 \xE4\xEE\xEC\n"); }), HasSubstr("Windows-1251"));
}

TEST_F(Reader, TakesAStrayNulForSpaceAndWarnsOnce) {
  Lines lines;
  const std::string said = messages_of([&] { lines = read_lines("first\na\0b\nc\0\n"s); });
  EXPECT_THAT(lines, ElementsAre("first", "a b", "c "));
  EXPECT_THAT(split_lines(said), ElementsAre(HasSubstr("in.txt:2: a NUL")));
}

TEST_F(Reader, RefusesOtherFormatsWithTheCure) {
  const std::vector<std::pair<std::string, std::string>> cures = {
      {"BZh91AY&SY..", "bzcat in.txt"},
      {"\xFD\x37zXZ\0.."s, "xzcat in.txt"},
      {"\x28\xB5\x2F\xFD..", "zstdcat in.txt"},
      {"PK\3\4..", "unzip -p in.txt"},
      {"7z\xBC\xAF\x27\x1C..", "7z e -so in.txt"},
      {"\x04\x22\x4D\x18..", "lz4cat in.txt"},
      {gzipped(gzipped("text")), "zcat in.txt"},
      {output_of("echo text > one; tar -cz one"), "tar -xOf in.txt"},
      {output_of("tar -c --format=posix one"), "tar -xOf in.txt"},
      {"%PDF-1.7", "pdftotext in.txt -"},
      {"mmap lm http://kheafield.com/code format version 5\n", "ARPA"},
      {as_utf16("no mark here\n"), "iconv -f UTF-16LE"},
      {as_utf16("\uFEFFone\ntwo") + "x", "in.txt:2: a cut or invalid UTF-16LE"}};
  for (const auto& each : cures)
    EXPECT_THAT(error_of([&] { read_lines(each.first); }), HasSubstr(each.second));
  EXPECT_THAT(read_lines("BZh is a word"), ElementsAre("BZh is a word"));
  EXPECT_THAT(read_lines(std::string(256, ' ') + "mustard\n"), ElementsAre(testing::EndsWith("mustard")));
}

TEST_F(Reader, NeverTakesACutGzipStreamForAShorterText) {
  const std::string whole = gzipped("one two\nthree four\n");
  for (size_t size = 2; size < whole.size(); ++size)
    EXPECT_THAT(error_of([&] { read_lines(whole.substr(0, size)); }),
                HasSubstr("in.txt: the gzip stream is cut"));
  std::string altered = whole;
  altered[whole.size() - 6] ^= 1;
  EXPECT_THAT(error_of([&] { read_lines(altered); }), HasSubstr("damaged"));
}

TEST_F(Reader, NamesFileAndLineInErrors) {
  LineReader in(write_file("list", "a\nb\n"));
  std::string_view line;
  ASSERT_TRUE(in.next(line) && in.next(line));
  EXPECT_STREQ(in.error("{} is bad", quote("\x1B[2Jé\xFF")).what(), R"(list:2: '\x1B[2Jé\xFF' is bad)");
  EXPECT_EQ(quote("\uFEFF0\u00A01"), R"('\xEF\xBB\xBF0\xC2\xA01')");
  EXPECT_THAT(error_of([] { open_input("absent"); }), StartsWith("absent: cannot open: no such file"));
  EXPECT_THAT(error_of([] { open_input("."); }), HasSubstr("folder"));
}

}  // namespace
}  // namespace weft
