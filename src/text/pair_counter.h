// Counts the adjacent words of a text exactly, within a limit on memory, in as many passes as that takes.
#pragma once

#include <functional>

#include "text/pair_table.h"
#include "text/rereadable_text.h"

namespace weft {

// Calls `take` once for each distinct pair of these words that stands inside a line, in no fixed order.
void count_pairs(RereadableText& text, const WordTable& words, Index memory,
                 const std::function<void(WordPair pair, Index count)>& take);

}  // namespace weft
