// A GPU has one set of kernels. Tests skip only if the machine has no GPU, and then the run ends by saying
// so.
#include "support/backend.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "backend/device.h"
#include "base/error.h"

namespace weft {
namespace {

// The device files of NVIDIA's driver, on Linux and under WSL. They exist even if CUDA cannot use the GPU.
bool machine_has_gpu() {
  return std::filesystem::exists("/dev/nvidiactl") || std::filesystem::exists("/dev/dxg");
}

class NoGpuNotice : public testing::EmptyTestEventListener {
  void OnTestProgramEnd(const testing::UnitTest&) override {
    fmt::print(stderr, "THIS MACHINE HAS NO GPU: no CUDA kernel ran, and every test of one was skipped.\n");
  }
};

bool try_to_open() {
  try {
    open_device({});
    return true;
  } catch (const Error&) {
    if (machine_has_gpu()) throw;
    testing::UnitTest::GetInstance()->listeners().Append(new NoGpuNotice);
    return false;
  }
}

}  // namespace

void for_each_kernel_set(const std::function<void()>& check) { check(); }
void for_each_packed_kernel_set(const std::function<void()>& check) { check(); }

bool has_device() {
  static const bool is_open = try_to_open();
  return is_open;
}

}  // namespace weft
