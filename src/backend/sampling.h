// Draws a word from each row of scores, with a temperature and a nucleus (Holtzman et al. 2020).
//
// This is the Gumbel-max trick, as a race: word w gets the time E(key, w) / P(w), with E exponential, and the
// least time wins. Rounding in P changes the winner only in a near tie, whereas it would move every boundary
// of a cumulative sum. If the winner is outside the nucleus, the more probable words race again.
#pragma once

#include "backend/matrix.h"
#include "backend/random.h"

namespace weft {

// Probabilities are raised to 1 / temperature and renormalised. A word is in the nucleus if the more probable
// ones sum to less than top_p.
struct Sampling {
  double temperature = 1, top_p = 1;
};

// Uniform in (0, 1), and finest near 0, where rare words win.
WEFT_FORMULA float sampling_noise(std::uint64_t key, Id word) {
  return std::fmin((static_cast<float>(quick_bits(key, word)) + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
}

WEFT_FORMULA float race_time(float noise, float weight) { return -std::log1p(-noise) / weight; }

// On the host. Takes tempered probabilities at any scale, of the words word_at(i). Returns the winner's i, or
// -1 if no weight is above 0.
template <class Weight, class WordAt>
Index run_race(std::span<const Weight> weights, const WordAt& word_at, double top_p, std::uint64_t key) {
  const auto sum_above = [&](Weight bound) {
    double sum = 0;
    for (const Weight weight : weights) sum += weight > bound ? weight : 0;
    return sum;
  };
  const double nucleus = top_p < 1 ? top_p * sum_above(0) : 0;
  for (Weight bound = 0;;) {
    Index winner = -1;
    float least = INFINITY;
    for (Index i = 0; i < std::ssize(weights); ++i) {
      const float noise = sampling_noise(key, word_at(i)), weight = weights[i] > bound ? weights[i] : 0;
      if (!(noise < least * weight)) continue;  // -ln(1 - u) > u, so few words need the logarithm
      if (const float time = race_time(noise, weight); time < least) least = time, winner = i;
    }
    if (winner < 0 || top_p >= 1 || sum_above(weights[winner]) < nucleus) return winner;
    bound = weights[winner];
  }
}

struct ColumnSampling {
  ConstMatrix scores;  // log probabilities, which need not be normalised
  ConstVector bans;    // for each column, 0 or -infinity; or empty
  DeviceSpan<const std::uint64_t> keys;
  Sampling sampling{};
  bool are_probabilities = false;  // and not their logarithms

  WEFT_FORMULA Real log_weight(Index row, Index column) const {
    const Real score = scores.raw(row)[column];
    return (are_probabilities ? std::log(score) : score) + (bans.size() > 0 ? bans.raw()[column] : 0);
  }
};

// A column for each row, or no_word if none has a finite score.
void sample_columns(const ColumnSampling& op, DeviceSpan<Id> drawn);

}  // namespace weft
