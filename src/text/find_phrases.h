// Finds the pairs of words that stand together far more often than chance would have it, as word2phrase does.
#pragma once

#include "text/corpus.h"
#include "text/phrases.h"
#include "text/rereadable_text.h"

namespace weft {

// With m the least count and M the number of tokens, score(a b) = (c(a b) - m) / c(a) / c(b) * M.
// Returns those above the threshold, which must not be negative, by falling score. `text` has the paths of
// `source`, whose vocabulary and limits say which words may join. The sentence marks never do.
PhraseList find_phrases(RereadableText& text, const CorpusSource& source, double threshold);

}  // namespace weft
