// Cuts the files of a corpus into blocks.
#include "text/text_blocks.h"

#include "base/error.h"
#include "base/input_file.h"
#include "base/numbers.h"
#include "text/tokens.h"

namespace weft {

TextBlocks::TextBlocks(std::vector<std::string> paths, size_t block_size)
    : paths_(paths.empty() ? std::vector<std::string>{"-"} : std::move(paths)),
      block_size_(block_size),
      progress_("reading", check_inputs(paths_), "bytes") {}

TextBlocks::TextBlocks(ByteReader bytes, Index file_size)
    : block_size_(usual_block_size), progress_("reading", file_size, "bytes"), reader_(std::move(bytes)) {}

bool TextBlocks::next(TextBlock& block) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_stopped_, true)) return false;  // and stays stopped if reading throws
  block.text = left_over_;
  size_t cut = 0;
  for (size_t wanted = block_size_; cut == 0; wanted = block.text.size() + block_size_) {
    while (block.text.size() < wanted && read_more(block.text)) continue;
    if (block.text.empty() && !reader_) return false;
    cut = find_cut(block.text);
  }
  left_over_.assign(block.text, cut);
  block.text.resize(cut);
  block.number = next_number_++;
  block.starts_line = std::exchange(at_line_start_, block.text.back() == '\n');
  is_stopped_ = false;
  return true;
}

void TextBlocks::stop() {
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
}

bool TextBlocks::read_more(std::string& text) {
  while (!reader_ || !reader_->append_to(text)) {
    if (reader_) {
      bytes_of_earlier_files_ += reader_->file_offset();
      line_counts_.push_back(reader_->line_number() - 1);
    }
    reader_.reset();
    if (next_path_ == paths_.size()) return false;
    reader_.emplace(open_input(paths_[next_path_++]));
  }
  progress_.update(bytes_of_earlier_files_ + reader_->file_offset());
  return true;
}

// After the last line end; failing that, before the last token, which may be unfinished. If that would leave
// the block without a token, it returns 0 and squeezes out the white space, so that more can be read.
size_t TextBlocks::find_cut(std::string& text) const {
  if (const size_t line_end = text.rfind('\n'); line_end != std::string::npos) return line_end + 1;

  const std::string_view tokens = trim(text);
  size_t last = tokens.size();
  while (last > 0 && !is_space(tokens[last - 1])) --last;
  if (last > 0) return tokens.data() - text.data() + last;

  if (tokens.size() > longest_token) {
    throw Error("{}:{}: a token is longer than {}; put spaces between the words", reader_->name(),
                reader_->line_number(), show_bytes(longest_token));
  }
  text = std::string(tokens) + (!text.empty() && is_space(text.back()) ? " " : "");
  return 0;
}

std::string corpus_name(const std::vector<std::string>& paths) {
  if (paths.size() > 1) return fmt::format("{} and {} more", input_name(paths[0]), paths.size() - 1);
  return input_name(paths.empty() ? "-" : paths[0]);
}

}  // namespace weft
