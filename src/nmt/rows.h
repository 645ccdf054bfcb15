// Decides which rows of a parallel text are trained on, and which validate.
#pragma once

#include "nmt/lines.h"

namespace weft {

// Moves a small seeded share of the rows out of the text, and returns them.
ParallelText hold_out_rows(ParallelText& text, std::uint64_t key);

// Leaves out, and reports, the rows that have a line of more than `max_length` tokens, no target or no
// source. Throws if none is left.
void drop_useless_rows(ParallelText& text, Index max_length);

}  // namespace weft
