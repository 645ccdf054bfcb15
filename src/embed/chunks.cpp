// Cuts a corpus into chunks.
#include "embed/chunks.h"

#include <algorithm>

#include "text/scan.h"

namespace weft {

std::vector<Chunk> cut_into_chunks(const std::vector<std::vector<Id>>& blocks, Index wanted) {
  std::vector<Chunk> chunks;
  Index block_begin = 0;
  for (const std::vector<Id>& block : blocks) {
    for (auto begin = block.begin(); begin != block.end();) {
      const auto earliest = begin + std::min(wanted, block.end() - begin) - 1;
      const auto latest = earliest + std::min(longest_whole_line, block.end() - earliest - 1);
      const auto end = std::find(earliest, latest, end_id) + 1;
      chunks.push_back({block_begin + (begin - block.begin()), static_cast<std::int32_t>(end - begin), 0});
      begin = end;
    }
    block_begin += std::ssize(block);
  }
  return chunks;
}

}  // namespace weft
