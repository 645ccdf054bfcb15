// Counter-based random numbers: a draw depends only on a key and a position, never on who asks or when.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "compute/formula.h"

namespace weft {

// SplitMix64's stream. A draw is itself a good key, which is how keys for epochs and purposes are made.
WEFT_FORMULA std::uint64_t random_bits(std::uint64_t key, std::uint64_t position) {
  std::uint64_t bits = key + (position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

WEFT_FORMULA std::uint32_t low_half(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
WEFT_FORMULA std::uint32_t high_half(std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); }

// Uniform in [0, count).
WEFT_FORMULA std::uint32_t pick(std::uint32_t bits, std::uint32_t count) {
  return high_half(std::uint64_t{bits} * count);
}

// Uniform in [-range, range).
WEFT_FORMULA float uniform(std::uint64_t bits, float range) {
  return (static_cast<float>(high_half(bits) >> 8) * 0x1p-23F - 1) * range;
}

// The number that 32 random bits are at most, with this chance.
inline std::uint32_t threshold_for(double chance) {
  return chance >= 1 ? UINT32_MAX : static_cast<std::uint32_t>(chance * 0x1p32);
}

// Unlike std::shuffle, the same with every standard library.
template <class T>
void shuffle(std::span<T> items, std::uint64_t key) {
  for (size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[random_bits(key, i) % (i + 1)]);
}

}  // namespace weft
