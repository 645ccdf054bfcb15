// A few floats that are loaded and stored as one.
#pragma once

#include <cstdint>

#include "compute/matrix.h"

namespace weft {

template <int count>
struct alignas(count * sizeof(float)) Pack {
  float values[count];

  __device__ float operator[](int i) const { return values[i]; }

  __device__ static Pack& at(const float* address) {
    return *reinterpret_cast<Pack*>(const_cast<float*>(address));
  }
};

inline bool starts_a_pack(const float* address) {
  return reinterpret_cast<std::uintptr_t>(address) % sizeof(Pack<4>) == 0;
}

// Whether each row of the matrix is whole packs of four.
inline bool comes_in_fours(ConstMatrix x) {
  return x.columns() % 4 == 0 && x.stride() % 4 == 0 && starts_a_pack(x.raw());
}

}  // namespace weft
