// Scores a text under one model or several, batch by batch, and prints the results as they come.
#pragma once

#include <memory>
#include <span>

#include "base/output_file.h"
#include "score/score_options.h"
#include "score/scorer.h"
#include "score/sentence_reader.h"

namespace weft {

// The options must have passed their check. Flushes after each batch, and does not commit.
void score_text(std::span<const std::unique_ptr<Scorer>> scorers, SentenceReader& text,
                const ScoreOptions& options, OutputFile& out);

}  // namespace weft
