// Every reader of every tool, on files as people really save them.
#include <unistd.h>

#include <array>
#include <deque>

#include "base/descriptor.h"
#include "support/encodings.h"
#include "tools/every_reader.h"

namespace weft {
namespace {

using namespace std::string_literals;

struct WayToSave {
  const char* name;
  std::string (*save)(const std::string& text);
  bool is_piped = false;
};

std::string unchanged(const std::string& text) { return text; }
std::string with_crlf(const std::string& text) { return with_line_ends(text, "\r\n"); }
std::string with_cr(const std::string& text) { return with_line_ends(text, "\r"); }
std::string unended(const std::string& text) { return text.substr(0, text.size() - 1); }
std::string marked(const std::string& text) { return "\uFEFF" + text; }
std::string as_windows_unicode(const std::string& text) { return as_utf16(marked(with_crlf(text))); }
std::string as_big_endian(const std::string& text) { return as_utf16(marked(text), /*big_endian=*/true); }

// The first member ends inside the first character, and the second is empty.
std::string in_members(const std::string& text) {
  return gzipped(text.substr(0, 1)) + gzipped("") + gzipped(text.substr(1));
}

std::string in_every_way(const std::string& text) {
  return in_members(as_big_endian(with_cr(unended(text))));
}

constexpr std::array ways_to_save = {WayToSave{"CRLF", with_crlf},
                                     WayToSave{"CR alone", with_cr},
                                     WayToSave{"no final line end", unended},
                                     WayToSave{"a byte-order mark", marked},
                                     WayToSave{"UTF-16LE", as_windows_unicode},
                                     WayToSave{"UTF-16BE", as_big_endian},
                                     WayToSave{"gzip in several members", in_members},
                                     WayToSave{"a pipe", unchanged, true},
                                     WayToSave{"all at once", in_every_way, true}};

// A pipe that holds the bytes and can be read once. A link gives it the file's name, which results may show.
class NamedPipe {
 public:
  NamedPipe(std::string name, const std::string& bytes) : name_(std::move(name)) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    reading_ = Descriptor(ends[0]);
    EXPECT_EQ(write(Descriptor(ends[1]).number(), bytes.data(), bytes.size()), std::ssize(bytes));
    std::filesystem::remove(name_);
    std::filesystem::create_symlink("/dev/fd/" + std::to_string(ends[0]), name_);
  }
  ~NamedPipe() { std::filesystem::remove(name_); }

 private:
  std::string name_;
  Descriptor reading_;
};

class SavedFiles : public WithEveryReader {
 protected:
  static std::string result_when(const WayToSave& way, const std::string& command) {
    std::deque<NamedPipe> pipes;
    for (const std::string& name : files_of(command)) {
      const std::string bytes = way.save(sample_files.at(name));
      if (way.is_piped) pipes.emplace_back(name, bytes);
      if (!way.is_piped) write_file(name, bytes);
    }
    return result_of(command);
  }

  static void expect_refusal(const std::string& command, const std::string& name, const std::string& bytes,
                             const std::string& reason) {
    write_files_of(command);
    write_file(name, bytes);
    const RunOutcome outcome = run(command);
    const std::string place = command.find("< " + name) == std::string::npos ? name : "stdin";
    EXPECT_EQ(outcome.status, 1) << name << " in " << command;
    EXPECT_THAT(outcome.err, HasSubstr(": " + place + ": " + reason)) << command;
  }
};

TEST_F(SavedFiles, GiveEveryReaderTheSameResult) {
  for (const std::string& command : commands) {
    const std::string plain = plain_result_of(command);
    for (const WayToSave& way : ways_to_save)
      EXPECT_EQ(result_when(way, command), plain) << way.name << ": " << command;

    // Or else a reader could lose its last line unnoticed.
    for (const std::string& name : files_of(command)) {
      const std::string& text = sample_files.at(name);
      write_files_of(command);
      write_file(name, text.substr(0, text.rfind('\n', text.size() - 2) + 1));
      EXPECT_NE(result_of(command), plain) << "the last line of " << name << " is idle in " << command;
    }
  }
}

// The gzip stream lacks only its last byte, which a reader that stopped at its last row would not miss.
TEST_F(SavedFiles, ThatAreCutOrInAnotherArchiveAreRefusedByEveryReader) {
  const std::vector<std::pair<std::string, std::string>> archives = {{"BZh91AY&SY", "compressed with bzip2"},
                                                                     {"\xFD\x37zXZ\0"s, "compressed with xz"},
                                                                     {"(\xB5/\xFD", "compressed with zstd"},
                                                                     {"PK\3\4", "a zip archive"}};
  size_t turn = 0;
  for (const std::string& command : commands) {
    for (const std::string& name : files_of(command)) {
      const std::string& text = sample_files.at(name);
      expect_refusal(command, name, unended(gzipped(text)), "the gzip stream is cut short");
      const auto& [signature, what] = archives[turn++ % archives.size()];
      expect_refusal(command, name, signature + text, "this is " + what);
    }
  }
}

}  // namespace
}  // namespace weft
