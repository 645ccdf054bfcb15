// Reads any text file as normalised UTF-8, in chunks or by lines, with errors that name the file and line.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "io/input_file.h"

namespace weft {

// Drops UTF-8's mark, converts UTF-16 and UTF-32, and leaves a text without a mark as it is.
ByteReader decode_by_bom(ByteReader bytes);

// After this many seconds without input, a filter writes the output for what it has read.
constexpr double input_pause_seconds = 0.02;

constexpr size_t longest_token = size_t{1} << 24;  // of a corpus
Error token_too_long(const std::string& file, Index line);

// The normal form has no byte-order mark and no NUL, and each line ends in LF or CRLF, the last one too.
class TextReader {
 public:
  explicit TextReader(ByteReader bytes);

  // Appends the available text, which may stop anywhere in a line. Returns false at the end of the file.
  bool append_to(std::string& text);

  // Waits up to `seconds` for something to append, or for the end. Returns false if neither came.
  bool wait(double seconds);

  // For a text that has been read before, and has had its warnings.
  void omit_warnings() { warned_of_nul_ = warned_of_encoding_ = true; }

  // For a caller that copies lines, and itself takes a NUL for white space.
  void keep_nuls() { keeps_nuls_ = true; }

  const std::string& name() const { return bytes_.name(); }
  Index file_offset() const { return bytes_.file_offset(); }

  // The line that the next chunk begins on.
  Index line_number() const { return line_number_; }

  // How the file differs from the normal form, as far as it has been read.
  bool cr_ends_lines() const { return line_ends_ == LineEnds::cr; }
  bool lacks_last_line_end() const { return lacks_last_line_end_; }

 private:
  enum class LineEnds { unknown, lf, cr };

  void detect_line_ends();
  std::string_view peek_whole_characters();

  ByteReader bytes_;
  LineEnds line_ends_ = LineEnds::unknown;
  Index line_number_ = 1;
  bool line_is_open_ = false, after_cr_ = false, lacks_last_line_end_ = false;
  bool warned_of_nul_ = false, warned_of_encoding_ = false, keeps_nuls_ = false;
};

class LineReader {
 public:
  static constexpr size_t longest_line = size_t{1} << 28;

  explicit LineReader(const std::string& path);  // "-" is stdin
  explicit LineReader(ByteReader bytes);

  // Gives the next line without its end, valid until the next call. Returns false at the end of the file.
  bool next(std::string_view& line);

  // What ends that line in the file: LF, CRLF, CR or nothing. To be asked before any wait().
  std::string_view line_end() const;

  // Whether next() can answer without reading, and so without waiting.
  bool has_line_at_hand() const { return buffer_.find('\n', begin_) != std::string::npos; }

  // Reads on until next() can answer without waiting. Returns false once no input has come for `seconds`.
  bool wait(double seconds);

  void omit_warnings() { text_.omit_warnings(); }
  void keep_nuls() { text_.keep_nuls(); }

  const std::string& name() const { return text_.name(); }
  Index file_offset() const { return text_.file_offset(); }

  // Of the line that next() gave last, from 1.
  Index line_number() const { return line_number_; }

  // An empty file is wrong on line 1.
  template <class... Args>
  Error error(fmt::format_string<Args...> message, Args&&... args) const {
    return Error("{}:{}: {}", name(), std::max<Index>(line_number_, 1),
                 fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  bool read_more();

  TextReader text_;
  std::string buffer_;
  size_t begin_ = 0;
  Index line_number_ = 0;
};

}  // namespace weft
