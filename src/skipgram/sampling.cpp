// How often training meets each word.
#include "skipgram/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft {

std::vector<double> keep_chances(std::span<const Index> counts, double sample) {
  const double threshold = sample * std::accumulate(counts.begin(), counts.end(), 0.0);
  std::vector<double> chances(counts.size(), 1);
  for (size_t word = 0; word < counts.size(); ++word) {
    if (sample == 0 || counts[word] == 0) continue;
    const double rarity = threshold / static_cast<double>(counts[word]);
    chances[word] = std::min(1.0, std::sqrt(rarity) + rarity);
  }
  return chances;
}

std::vector<double> noise_chances(std::span<const Index> counts, double power) {
  std::vector<double> chances(counts.size());
  for (size_t word = 0; word < counts.size(); ++word)
    chances[word] = std::pow(static_cast<double>(std::max<Index>(counts[word], 1)), power);
  const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
  const double share_of_end = chances[0] / static_cast<double>(counts.size() - 1);
  for (double& chance : chances) chance = (chance + share_of_end) / total;
  chances[0] = 0;
  return chances;
}

}  // namespace weft
