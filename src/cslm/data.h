// The texts of a training run, in a model's ids.
#pragma once

#include "compute/ngrams.h"
#include "text/sentences.h"

namespace weft {

// Moves a small seeded share of the lines out of the text, and returns them. Each line ends in `end`.
// Throws if the text has only one line.
std::vector<Id> hold_out(NumberedText& text, Id end, std::uint64_t key);

// What an epoch takes of each file: its examples times its weight. No weights at all count as ones.
std::vector<CorpusShare> share_out(const NumberedText& text, std::span<const double> weights);

}  // namespace weft
