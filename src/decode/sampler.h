// Ancestral sampling over a batch of sentences, with any IncrementalDecoder.
#pragma once

#include "decode/beam_search.h"

namespace weft {

// The temperature applies first, then top_k, and then top_p to what is left.
struct SamplerSettings {
  double temperature = 1, top_p = 1;
  Index top_k = 0;  // 0 for all words
};

// As beam_search, but each sentence gets `search.beam` independent samples, and has no terms. A sample
// depends on nothing but its sentence, its number and that sentence's key. Its scores are the model's own.
std::vector<std::vector<Hypothesis>> sample_sentences(
    IncrementalDecoder& decoder, std::vector<DecoderState> starts, std::span<const Index> source_lengths,
    std::span<const std::uint64_t> keys, const SearchSettings& search, const SamplerSettings& settings,
    std::span<const Constraints> constraints = {});

}  // namespace weft
