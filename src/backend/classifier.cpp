// Chooses the classifier's SIMD kernels.
#include "backend/classifier.h"

#include <array>
#include <cstdlib>

#include "base/error.h"

namespace weft {
namespace {

// Extensions such as that of "avx512-vnni" make no difference here.
const ClassifierKernels& wanted_classifier_kernels() {
  constexpr std::array names = {"portable", "avx2", "avx512"};
  const std::span<const ClassifierKernels* const> sets = classifier_kernel_sets();
  const char* const variable = std::getenv("WEFT_ISA");
  const std::string_view wanted = variable != nullptr ? variable : "";
  if (wanted.empty()) return *sets.back();
  for (size_t set = 0; set < sets.size(); ++set) {
    if (wanted.substr(0, wanted.find('-')) == names[set]) return *sets[set];
  }
  throw Error("WEFT_ISA is {}, which this CPU cannot run; unset it", quote(wanted));
}

}  // namespace

std::span<const ClassifierKernels* const> classifier_kernel_sets() {
#ifdef __x86_64__
  static constexpr std::array sets = {&classifier_portable_kernels, &classifier_avx2_kernels,
                                      &classifier_avx512_kernels};
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return std::span(sets).first(!has_avx2 ? 1 : !has_avx512 ? 2 : 3);
#else
  static constexpr std::array sets = {&classifier_portable_kernels};
  return sets;
#endif
}

const ClassifierKernels& classifier_kernels() {
  static const ClassifierKernels& chosen = wanted_classifier_kernels();
  return chosen;
}

}  // namespace weft
