// What a test must ask of the backend. tests/backend/cpu and tests/cuda each implement it.
#pragma once

#include <functional>

namespace weft {

// Runs a check once for each set of kernels that this build and machine have.
void for_each_kernel_set(const std::function<void()>& check);

// The same, with those sets too that differ only in how they multiply packed weights.
void for_each_packed_kernel_set(const std::function<void()>& check);

// Opens the device. False only in the CUDA build on a machine without a GPU; any other failure throws.
bool has_device();

}  // namespace weft

#define SKIP_WITHOUT_DEVICE() \
  if (!weft::has_device()) GTEST_SKIP() << "this machine has no GPU"
