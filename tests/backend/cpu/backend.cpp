// The CPU has a set of kernels for each instruction set.
#include "support/backend.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/cpu/kernels.h"

namespace weft {

void for_each_packed_kernel_set(const std::function<void()>& check) {
  const InstructionSet& usual = instruction_set();
  for (const InstructionSet& set : instruction_sets()) {
    SCOPED_TRACE(set.name);
    setenv("WEFT_ISA", std::string(set.name).c_str(), 1);  // for the tools that the check runs
    use_instruction_set(set);
    check();
  }
  unsetenv("WEFT_ISA");
  use_instruction_set(usual);
}

void for_each_kernel_set(const std::function<void()>& check) {
  const Kernels* checked = nullptr;
  for_each_packed_kernel_set([&] {
    if (std::exchange(checked, &kernels()) != &kernels()) check();
  });
}

bool has_device() { return true; }

}  // namespace weft
