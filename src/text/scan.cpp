// Splits a corpus into tokens on all threads.
#include "text/scan.h"

#include <bit>

#include "base/threads.h"
#include "text/tokens.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

// Looks at eight bytes at once, which finds the end of most words without a branch on each letter.
WordKey token_at(const char* start) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  std::uint64_t head = 0;
  std::memcpy(&head, start, sizeof head);
  const std::uint64_t up_to_space = (head - each_byte * (' ' + 1)) & ~head & (each_byte * 0x80);
  size_t size = std::countr_zero(up_to_space) / 8;
  while (!is_space(start[size])) ++size;
  if (size < sizeof head) head &= (std::uint64_t{1} << 8 * size) - 1;
  return {{start, size}, head};
}

void scan_block(TextBlock& block, ScannedBlock& result) {
  result.number = block.number;
  result.ids.clear();
  result.stray_ends.clear();
  result.words.clear();
  result.words.insert(sentence_end);

  const size_t size = block.text.size();
  block.text.append(sizeof(std::uint64_t), ' ');  // for token_at to look at
  bool at_line_start = block.starts_line;
  Id last_of_line = no_word;
  for (const char *at = block.text.data(), *const end = at + size; at < end; ++at) {
    if (!is_space(*at)) {
      const WordKey token = token_at(at);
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
