// Selects the rows that a run trains on. Each function narrows them, and notes what it has left out.
#pragma once

#include "models/seq2seq/model.h"
#include "models/seq2seq/parallel_corpus.h"

namespace weft {

// Returns those that it takes out, for validation.
ParallelText hold_out_rows(ParallelRows& rows, std::uint64_t key);

// Those without a target, or without any source.
void drop_empty_rows(ParallelRows& rows, bool has_sources);

// Throws if they hold over a tenth of the words, unless that is allowed.
void drop_long_rows(ParallelRows& rows, const std::vector<Language>& languages, Index max_length,
                    bool may_lose_much);

// For a language model. The language must outlive the rows.
void cut_long_lines(ParallelRows& rows, const Language& language, Index max_length);

}  // namespace weft
