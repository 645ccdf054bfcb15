// Splits a corpus into tokens on all threads.
#include "text/scan.h"

#include "base/threads.h"
#include "text/tokens.h"
#include "text/word_at.h"

namespace weft {
namespace {

void scan_block(TextBlock& block, ScannedBlock& result) {
  result.number = block.number;
  result.ids.clear();
  result.stray_ends.clear();
  result.words.clear();
  result.words.insert(sentence_end);

  const size_t size = block.text.size();
  block.text.append(word_padding, ' ');
  bool at_line_start = block.starts_line;
  Id last_of_line = no_word;
  for (const char *at = block.text.data(), *const end = at + size; at < end; ++at) {
    if (!is_space(*at)) {
      const WordKey token = word_at<is_space>(at);
      at += token.text.size();
      if (last_of_line == end_id) result.stray_ends.push_back(std::ssize(result.ids) - 1);
      if (!std::exchange(at_line_start, false) || token.text != sentence_start)
        result.ids.push_back(last_of_line = result.words.insert(token).first);
    }
    if (*at == '\n') {
      if (std::exchange(last_of_line, no_word) != end_id) result.ids.push_back(end_id);
      at_line_start = true;
    }
  }
  if (last_of_line == end_id) result.stray_ends.push_back(std::ssize(result.ids) - 1);  // the line goes on

  result.counts.assign(result.words.size(), 0);
  for (const Id id : result.ids) ++result.counts[id];
}

}  // namespace

void scan(TextBlocks& text, const std::function<void(const ScannedBlock&)>& take) {
  parallel_for(thread_count(), [&](Index, int) {
    TextBlock block;
    ScannedBlock scanned;
    try {
      while (text.next(block)) {
        scan_block(block, scanned);
        take(scanned);
      }
    } catch (...) {
      text.stop();
      throw;
    }
  });
}

}  // namespace weft
