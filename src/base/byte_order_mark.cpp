// Turns a text that begins with a byte-order mark into plain UTF-8, with iconv.
#include "base/byte_order_mark.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

class RecodedSource final : public ByteSource {
 public:
  RecodedSource(ByteReader coded, const char* encoding)
      : coded_(std::move(coded)), encoding_(encoding), converter_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1)
      throw Error("{}: this system cannot convert {}; save the file as UTF-8", coded_.name(), encoding);
  }
  ~RecodedSource() override { iconv_close(converter_); }

  size_t read(std::span<char> room) override {
    constexpr size_t longest_character = 4;
    for (size_t wanted = 1; wanted <= longest_character; ++wanted) {
      const std::string_view in = coded_.peek(wanted);
      if (in.empty()) return 0;
      char *from = const_cast<char*>(in.data()), *to = room.data();
      size_t from_left = in.size(), to_left = room.size();
      iconv(converter_, &from, &from_left, &to, &to_left);
      coded_.skip(in.size() - from_left);
      line_ += std::count(room.data(), to, '\n');
      if (to_left < room.size()) return room.size() - to_left;
    }
    throw Error("{}:{}: a cut or invalid {} character; save the file again as UTF-8", coded_.name(), line_,
                encoding_);
  }

  bool wait(double seconds) override { return coded_.wait(seconds); }
  Index file_offset() const override { return coded_.file_offset(); }

 private:
  ByteReader coded_;
  const char* encoding_;
  iconv_t converter_;
  Index line_ = 1;
};

struct Mark {
  std::string_view bytes;
  const char* encoding;
};

// UTF-32LE comes first, because its mark begins with that of UTF-16LE.
constexpr std::array wide_marks = {Mark{"\xFF\xFE\0\0"sv, "UTF-32LE"}, Mark{"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                   Mark{"\xFF\xFE", "UTF-16LE"}, Mark{"\xFE\xFF", "UTF-16BE"}};
constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

}  // namespace

ByteReader obey_byte_order_mark(ByteReader bytes) {
  const auto* const mark = std::find_if(wide_marks.begin(), wide_marks.end(),
                                        [&](const Mark& each) { return bytes.starts_with(each.bytes); });
  if (mark == wide_marks.end()) {
    if (bytes.starts_with(utf8_mark)) bytes.skip(utf8_mark.size());
    return bytes;
  }
  bytes.skip(mark->bytes.size());
  std::string name = bytes.name();
  return {std::move(name), std::make_unique<RecodedSource>(std::move(bytes), mark->encoding)};
}

}  // namespace weft
