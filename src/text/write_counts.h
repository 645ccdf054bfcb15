// The whole job of weft-vocab.
#pragma once

#include "text/corpus.h"

namespace weft {

// Writes the vocabulary of count_words without making its table, which could double the memory.
void write_counts(const CorpusSource& source, OutputFile& out);

}  // namespace weft
