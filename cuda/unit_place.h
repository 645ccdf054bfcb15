// The place that a job of compute/units.h works on, for one thread.
#pragma once

#include "compute/units.h"
#include "quad.h"
#include "twin_pack.h"

namespace weft {

// One unit, or four from this column on.
template <int count>
struct UnitPlace {
  using Lane = std::conditional_t<count == 1, float, Quad>;

  Index row;
  int column, width;

  __device__ const float* address(ConstMatrix x, int block) const {
    return x.raw(row) + (block * width + column);
  }
  __device__ const float* address(ConstVector x, int block) const { return x.raw() + block * width + column; }

  template <class Values>
  __device__ Lane get(Values x, int block = 0) const {
    return *reinterpret_cast<const Lane*>(address(x, block));
  }
  __device__ void set(Matrix x, Lane value, int block = 0) const {
    store(x, row, block * width + column, Pack<count>{value});
  }
};

// A job that is run on this only fetches into the L2 cache what it will read, which is safe at any time.
struct PrefetchPlace : UnitPlace<1> {
  template <class Values>
  __device__ float get(Values x, int block = 0) const {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address(x, block)));
    return 0;
  }
  __device__ void set(Matrix, float, int = 0) const {}
};

// Whether a job can take its units in fours. Only those of every recurrent step are worth asking.

template <class... Matrices>
bool all_come_in_fours(Matrices... each) {
  return (comes_in_fours(ConstMatrix(each)) && ...);
}

inline bool takes_fours(const MaskedCopy& job) { return all_come_in_fours(job.from, job.mask, job.to); }
inline bool takes_fours(const MaskedTanh& job) {
  return all_come_in_fours(job.z, job.mask, job.y) && starts_a_pack(job.bias.raw());
}
inline bool takes_fours(const MaskedTanhBack& job) { return all_come_in_fours(job.z, job.mask, job.dy); }
inline bool takes_fours(const LstmCell& job) {
  return all_come_in_fours(job.gates, job.old_c, job.c, job.h, job.y, job.mask) &&
         starts_a_pack(job.bias.raw());
}
inline bool takes_fours(const LstmCellBack& job) {
  return all_come_in_fours(job.gates, job.old_c, job.c, job.dc, job.dh, job.dy, job.mask, job.dold_c);
}

}  // namespace weft
