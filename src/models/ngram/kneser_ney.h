// Estimates an interpolated, modified Kneser-Ney model (Chen and Goodman), with the values of KenLM's lmplz.
#pragma once

#include "models/ngram/backoff_model.h"
#include "text/corpus.h"

namespace weft {

// Each line is wrapped in <s> and </s>. An n-gram of order n is pruned if it occurs no more than thresholds[n
// - 1] times. The thresholds never fall, and the last also holds for all higher orders. Logs the size and the
// discounts of each order. What outgrows the source's memory goes to temporary files, the result's arrays
// too, and changes no value. Only the vocabulary must fit.
BackoffModel estimate_kneser_ney(const CorpusSource& source, int order,
                                 std::span<const Index> thresholds = {});

// The same for other tokens than the source's words. `read` may keep so many bytes of them in memory.
using ReadTokens = std::function<SentencesIn<StoredText>(Index memory)>;
BackoffModel estimate_kneser_ney(const CorpusSource& source, int order, std::span<const Index> thresholds,
                                 const ReadTokens& read);

}  // namespace weft
