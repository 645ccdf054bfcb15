// Reads the text to be scored in batches: full ones from a file or a fast pipe, and what has come so far
// from a program that waits for its answer.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/line_reader.h"
#include "score/line_marks.h"
#include "score/source_reader.h"

namespace weft {

struct InputLine {
  std::string_view key, text;  // the text is all that follows the key
  Sentence sentence;
  LineMarks marks;  // its own, which the sentence lacks
};

// Throws if the text, from the line that was read last, is too long to be scored.
void require_room_to_score(std::string_view text, const LineReader& in);

class SentenceReader {
 public:
  // Checks that every file can be read. No path at all means stdin. In keyed text, a line's first token is
  // its key. The sources are read in step with the texts, and must have as many lines as all of them.
  SentenceReader(const std::vector<std::string>& paths, bool keyed,
                 const std::vector<std::string>& sources = {});

  // Valid until the next call, and empty at the end. A batch ends once it has `tokens` tokens, for which each
  // line counts as its words and `tokens_per_line` more.
  std::span<const InputLine> next_batch(Index tokens, Index tokens_per_line);

  // Whether the last batch ended because no more input came.
  bool is_paused() const { return is_paused_; }

  bool is_keyed() const { return is_keyed_; }
  std::string name() const;
  Index bytes_read() const { return bytes_of_earlier_files_ + (in_ ? in_->file_offset() : 0); }
  Index total_bytes() const { return total_bytes_; }  // 0 if it is not known

 private:
  bool first_line(std::string_view& line);
  bool further_line(std::string_view& line);
  Index keep(std::string_view line);
  [[noreturn]] void refuse_lengths();
  InputLine parse(std::string_view line, Index number);

  std::vector<std::string> paths_;
  bool is_keyed_, is_paused_ = false;
  Index total_bytes_, bytes_of_earlier_files_ = 0, lines_read_ = 0;
  size_t next_path_ = 0;
  std::optional<LineReader> in_;
  SourceReader sources_;
  MarkStripper marks_;
  std::string text_;  // the lines of the batch, each with an LF
  std::vector<InputLine> batch_;
};

}  // namespace weft
