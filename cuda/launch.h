// Starts a kernel on the present stream.
#pragma once

#include "base/types.h"
#include "check.h"
#include "streams.h"

namespace weft {

template <class... Parameters, class... Arguments>
void launch(std::string_view step, void (*kernel)(Parameters...), Index blocks, dim3 threads,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  kernel<<<blocks, threads, 0, stream()>>>(arguments...);
  check(cudaGetLastError(), step);
}

__device__ inline Index thread_index() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }

}  // namespace weft
