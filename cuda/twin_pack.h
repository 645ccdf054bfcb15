// Reading and writing the twins of matrices, a few values at once.
#pragma once

#include "pack.h"

namespace weft {

// Two Bfloats in a word, the first in its lower half. Older cards have no twins.
__device__ inline unsigned round_pair([[maybe_unused]] float first, [[maybe_unused]] float second) {
  unsigned both = 0;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(second), "f"(first));
#endif
  return both;
}

// An even count of Bfloats that are loaded and stored as one.
template <int count>
struct alignas(count * sizeof(Bfloat)) TwinPack {
  unsigned pairs[count / 2];

  __device__ static TwinPack& at(Bfloat* address) { return *reinterpret_cast<TwinPack*>(address); }

  __device__ static TwinPack of(const float* values) {
    TwinPack rounded;
#pragma unroll
    for (int i = 0; i < count / 2; ++i) rounded.pairs[i] = round_pair(values[2 * i], values[2 * i + 1]);
    return rounded;
  }

  __device__ float operator[](int i) const {
    return __uint_as_float(i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xFFFF0000);
  }
};

__device__ inline Bfloat rounded(float x) { return {static_cast<std::uint16_t>(round_pair(x, 0))}; }
__device__ inline float widened(Bfloat x) { return __uint_as_float(unsigned{x.bits} << 16); }

// Sets some values of a matrix, and of its twin if it has one.
template <int count>
__device__ void store(Matrix x, Index row, int column, Pack<count> pack) {
  Pack<count>::at(x.raw(row) + column) = pack;
  if (!x.has_twin()) return;
  if constexpr (count == 1) {
    x.raw_twin(row)[column] = rounded(pack.values[0]);
  } else {
    TwinPack<count>::at(x.raw_twin(row) + column) = TwinPack<count>::of(pack.values);
  }
}

}  // namespace weft
