// Cuts the files of a corpus into blocks that threads can take in turn, however long the lines are.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "base/text_reader.h"

namespace weft {

// A block ends in white space. If that is not a line end, the next block goes on with a token of that line.
struct TextBlock {
  std::string text;
  Index number = 0;
  bool starts_line = true;
};

class TextBlocks {
 public:
  static constexpr size_t longest_token = size_t{1} << 24, usual_block_size = size_t{1} << 20;

  // Checks that every file can be read. No path at all means stdin.
  explicit TextBlocks(std::vector<std::string> paths, size_t block_size = usual_block_size);

  // Of one file that is open already. Its size is for the progress, and 0 if it is not known.
  TextBlocks(ByteReader bytes, Index file_size);

  // Returns false when the text is used up. Safe to call from several threads.
  bool next(TextBlock& block);

  // Makes every later next() return false.
  void stop();

  // The number of lines in each file, once the text is used up.
  const std::vector<Index>& line_counts() const { return line_counts_; }

 private:
  bool read_more(std::string& text);
  size_t find_cut(std::string& text) const;

  std::vector<std::string> paths_;
  size_t block_size_;
  std::mutex mutex_;
  Progress progress_;
  size_t next_path_ = 0;
  std::optional<TextReader> reader_;
  std::string left_over_;
  std::vector<Index> line_counts_;
  Index next_number_ = 0, bytes_of_earlier_files_ = 0;
  bool at_line_start_ = true, is_stopped_ = false;
};

// What messages call a corpus.
std::string corpus_name(const std::vector<std::string>& paths);

}  // namespace weft
