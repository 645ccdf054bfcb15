// Counter-based random numbers: a draw depends only on a key and a position, never on the thread or the order
// of the calls. Dropout uses Philox or quick_bits, analog noise the latter, and all else SplitMix64.
#pragma once

#include <cstdint>

#include "backend/device.h"

#ifdef __CUDACC__
#include <curand_philox4x32_x.h>  // curand_kernel.h would add 1.4 MB of tables to each file
#endif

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

// Like random_bits, for noise that takes a draw for every value. Its 32-bit multiplies are several times as
// fast in SIMD and on GPUs. The mixer is Wellons's lowbias32, with half of the key in each round.
WEFT_FORMULA std::uint32_t quick_bits(std::uint64_t key, std::uint32_t position) {
  std::uint32_t bits = low_half(key) + position * 0x9E3779B9;
  bits = (bits ^ bits >> 16) * 0x7FEB352D + high_half(key);
  bits = (bits ^ bits >> 15) * 0x846CA68B;
  return bits ^ bits >> 16;
}

// Uniform in [0, count).
WEFT_FORMULA std::uint32_t pick(std::uint32_t bits, std::uint32_t count) {
  return high_half(std::uint64_t{bits} * count);
}

// Uniform in [-range, range).
WEFT_FORMULA float uniform(std::uint64_t bits, float range) {
  return (static_cast<float>(high_half(bits) >> 8) * 0x1p-23F - 1) * range;
}

// 32 random bits are at most this threshold with the given probability.
inline std::uint32_t threshold_for(double probability) {
  return probability >= 1 ? UINT32_MAX : static_cast<std::uint32_t>(probability * 0x1p32);
}

// The image of `position` under a random permutation of [0, count), without a table: a Feistel network
// permutes the next power of two, and is applied again while the result lies outside (cycle walking).
WEFT_FORMULA std::uint64_t permute(std::uint64_t position, std::uint64_t count, std::uint64_t key) {
  int bits = 2;
  while (count > std::uint64_t{1} << bits) ++bits;
  const int low_bits = bits / 2;
  const std::uint64_t low_mask = (std::uint64_t{1} << low_bits) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << (bits - low_bits)) - 1;
  do {
    std::uint64_t low = position & low_mask, high = position >> low_bits;
    for (std::uint64_t round = 0; round < 4; round += 2) {
      low ^= random_bits(key + round, high) & low_mask;
      high ^= random_bits(key + round + 1, low) & high_mask;
    }
    position = high << low_bits | low;
  } while (position >= count);
  return position;
}

// Unlike std::shuffle, the same with every standard library.
template <class T>
void shuffle(std::span<T> items, std::uint64_t key) {
  for (size_t i = 1; i < items.size(); ++i) std::swap(items[i], items[random_bits(key, i) % (i + 1)]);
}

// Philox4x32-10: cuRAND's on the GPU, and ours with the same bits on the CPU, so that dropout masks agree.
struct PhiloxWords {
  std::uint32_t a, b, c, d;
};

WEFT_FORMULA PhiloxWords philox(PhiloxWords counter, std::uint64_t key) {
#ifdef __CUDA_ARCH__
  const uint4 bits =
      curand_Philox4x32_10({counter.a, counter.b, counter.c, counter.d}, {low_half(key), high_half(key)});
  return {bits.x, bits.y, bits.z, bits.w};
#else
  std::uint32_t first_key = low_half(key), second_key = high_half(key);
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t x = std::uint64_t{0xD2511F53} * counter.a, y = std::uint64_t{0xCD9E8D57} * counter.c;
    counter = {high_half(y) ^ counter.b ^ first_key, low_half(y), high_half(x) ^ counter.d ^ second_key,
               low_half(x)};
    first_key += 0x9E3779B9;
    second_key += 0xBB67AE85;
  }
  return counter;
#endif
}

// Walker's alias method draws from any discrete distribution with one look-up. Slot i gives i below the
// threshold, and `other` from there on.
struct alignas(8) AliasSlot {
  std::uint32_t threshold;
  std::int32_t other;
};

// The weights need not sum to 1, but one must be positive.
std::vector<AliasSlot> make_alias_table(std::span<const double> weights);

// The slot that `draw` reads.
WEFT_FORMULA std::int32_t pick_slot(DeviceSpan<const AliasSlot> table, std::uint64_t bits) {
  return static_cast<std::int32_t>(pick(high_half(bits), static_cast<std::uint32_t>(table.size())));
}

WEFT_FORMULA std::int32_t draw(DeviceSpan<const AliasSlot> table, std::uint64_t bits) {
  const std::int32_t own = pick_slot(table, bits);
  const AliasSlot slot = table.raw()[own];
  // Arithmetic, because a branch here could not be predicted.
  return slot.other + (own - slot.other) * static_cast<std::int32_t>(low_half(bits) < slot.threshold);
}

}  // namespace weft
