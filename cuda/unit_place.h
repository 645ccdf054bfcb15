// The place that a job of compute/units.h works on, for one thread.
#pragma once

#include "compute/units.h"
#include "warp.h"

namespace weft {

struct UnitPlace {
  Index row;
  int column, width;

  __device__ const float* address(ConstMatrix x, int block) const {
    return x.raw(row) + (block * width + column);
  }
  __device__ const float* address(ConstVector x, int block) const { return x.raw() + block * width + column; }

  template <class Values>
  __device__ float get(Values x, int block = 0) const {
    return *address(x, block);
  }
  __device__ void set(Matrix x, float value, int block = 0) const {
    x.raw(row)[block * width + column] = value;
  }
};

// A job that is run on this only fetches into the cache what it will read.
struct PrefetchPlace : UnitPlace {
  template <class Values>
  __device__ float get(Values x, int block = 0) const {
    prefetch(address(x, block));
    return 0;
  }
  __device__ void set(Matrix, float, int = 0) const {}
};

}  // namespace weft
