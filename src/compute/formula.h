// What lets one piece of arithmetic serve both back ends. A formula is a template over its lane type: a GPU
// thread's float, or a CPU's vector, which brings its own overloads of the functions below.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define WEFT_FORMULA __host__ __device__ __forceinline__
#else
#define WEFT_FORMULA inline __attribute__((always_inline))
#endif

namespace weft {

WEFT_FORMULA float select(bool condition, float yes, float no) { return condition ? yes : no; }
WEFT_FORMULA float abs(float x) { return fabsf(x); }

#ifdef __CUDA_ARCH__
WEFT_FORMULA float exp(float x) { return __expf(x); }
WEFT_FORMULA float divide(float x, float y) { return __fdividef(x, y); }
#else
WEFT_FORMULA float exp(float x) { return expf(x); }
WEFT_FORMULA float divide(float x, float y) { return x / y; }
#endif

}  // namespace weft
