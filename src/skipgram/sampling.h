// How often training meets each word: as a centre or context after subsampling, and as noise.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace weft {

// Each word's chance to survive subsampling. The counts are those of a Vocabulary.
std::vector<double> keep_chances(std::span<const Index> counts, double sample);

// Each word's chance to be drawn as noise. As in word2vec, the words share out the chance of </s> evenly.
std::vector<double> noise_chances(std::span<const Index> counts, double power);

}  // namespace weft
