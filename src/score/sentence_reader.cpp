// Reads the text to be scored in batches.
#include "score/sentence_reader.h"

#include <algorithm>

#include "base/input_file.h"
#include "base/machine.h"
#include "base/messages.h"
#include "score/nbest_reader.h"
#include "text/text_blocks.h"
#include "text/tokens.h"

namespace weft {
namespace {

constexpr size_t most_bytes = size_t{1} << 22;  // of a batch, for text with few spaces
constexpr double bytes_per_token = 100;         // about what is held while a token is scored

// Free of branches, so that the compiler counts a vector of bytes at a time.
Index count_tokens(std::string_view line) {
  int count = line.empty() || is_space(line.front()) ? 0 : 1;
  for (size_t i = 1; i < line.size(); ++i)
    count += static_cast<int>(is_space(line[i - 1])) & static_cast<int>(!is_space(line[i]));
  return count;
}

}  // namespace

void require_room_to_score(std::string_view text, const LineReader& in) {
  if (text.size() <= most_bytes) return;
  require_memory(static_cast<double>(count_tokens(text)) * bytes_per_token,
                 fmt::format("line {} of {}", in.line_number(), in.name()), "break it into sentences");
}

SentenceReader::SentenceReader(const std::vector<std::string>& paths, bool keyed,
                               const std::vector<std::string>& sources)
    : paths_(paths_or_stdin(paths)),
      is_keyed_(keyed),
      total_bytes_(check_inputs(paths_)),
      sources_(sources) {}

std::string SentenceReader::name() const { return corpus_name(paths_); }

std::span<const InputLine> SentenceReader::next_batch(Index tokens, Index tokens_per_line) {
  text_.clear();
  batch_.clear();
  std::string_view line;
  sources_.forget_lines();
  if (!first_line(line)) {
    if (sources_.has_files() && sources_.read_to(lines_read_ + 1)) refuse_lengths();
    return {};
  }
  const Index lines_before = lines_read_;
  Index number = in_->line_number();
  do {
    tokens -= keep(line) + tokens_per_line;
  } while (tokens > 0 && text_.size() < most_bytes && further_line(line));

  // Only now does the text stay where it is.
  for (std::string_view rest = text_; !rest.empty(); rest.remove_prefix(line.size() + 1)) {
    line = rest.substr(0, rest.find('\n'));
    batch_.push_back(parse(line, number++));
    batch_.back().sentence.sources = sources_.sources_of(lines_before + std::ssize(batch_));
  }
  return batch_;
}

// Opening a pipe may wait, so only a batch that holds nothing yet goes on to the next file.
bool SentenceReader::first_line(std::string_view& line) {
  is_paused_ = false;
  while (!in_ || !in_->next(line)) {
    if (next_path_ == paths_.size()) return false;
    bytes_of_earlier_files_ = bytes_read();
    in_.emplace(paths_[next_path_++]);
  }
  return true;
}

bool SentenceReader::further_line(std::string_view& line) {
  is_paused_ = !in_->wait(input_patience) || !sources_.wait();
  return !is_paused_ && in_->next(line);
}

// Returns the number of tokens.
Index SentenceReader::keep(std::string_view line) {
  const Index tokens = count_tokens(line);
  require_room_to_score(line, *in_);
  text_.append(line).push_back('\n');
  if (!sources_.read_to(++lines_read_)) refuse_lengths();
  return tokens;
}

void SentenceReader::refuse_lengths() {
  for (std::string_view line; first_line(line);) ++lines_read_;
  sources_.refuse_lengths(name(), lines_read_);
}

InputLine SentenceReader::parse(std::string_view line, Index number) {
  if (number == 1 && looks_like_hypothesis(line))
    warn("{}: this looks like an n-best list, but each field is scored as words; --nbest reads such a list",
         in_->name());
  InputLine parsed;
  if (is_keyed_) {
    line = trim(line);
    parsed.key = {line.begin(), std::find_if(line.begin(), line.end(), is_space)};
    line = trim(line.substr(parsed.key.size()));
  }
  parsed.text = line;
  parsed.sentence.tokens = split_tokens(line);
  parsed.marks = marks_.strip(parsed.sentence.tokens, in_->name(), number);
  return parsed;
}

}  // namespace weft
