// Finds the instruction sets that this CPU can run, and chooses the kernels of one.
#include <array>
#include <cstdlib>
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/cpu/packed_kernels.h"
#include "base/error.h"
#include "base/strings.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace weft {
namespace {

#ifdef __x86_64__
// For the extensions that clang 14's __builtin_cpu_supports lacks.
std::array<unsigned, 4> extended_features(unsigned subleaf) {
  std::array<unsigned, 4> registers{};
  __get_cpuid_count(7, subleaf, &registers[0], &registers[1], &registers[2], &registers[3]);
  return registers;
}

bool has_avx_vnni() { return (extended_features(1)[0] & 1U << 4) != 0; }

// The system must support it too.
bool has_amx() {
  constexpr unsigned bf16_tile_int8 = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr long get_supported_state = 0x1021, tile_data = 18;
  std::uint64_t state = 0;
  return (extended_features(0)[3] & bf16_tile_int8) == bf16_tile_int8 &&
         syscall(SYS_arch_prctl, get_supported_state, &state) == 0 && (state >> tile_data & 1) != 0;
}
#endif

std::vector<InstructionSet> supported_sets() {
  std::vector<InstructionSet> sets = {{"portable", &portable_kernels, &packed_portable_kernels.plain}};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back({"avx2", &avx2_kernels, &packed_avx2_kernels.plain});
  if (has_avx_vnni()) sets.push_back({"avx2-vnni", &avx2_kernels, &packed_avx2_kernels.vnni});
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw"))
    return sets;
  sets.push_back({"avx512", &avx512_kernels, &packed_avx512_kernels.plain});
  if (!__builtin_cpu_supports("avx512vnni")) return sets;
  sets.push_back({"avx512-vnni", &avx512_kernels, &packed_avx512_kernels.vnni});
  if (!__builtin_cpu_supports("avx512bf16")) return sets;
  sets.push_back({"avx512-bf16", &avx512_kernels, &packed_avx512_kernels.bf16});
  // Intel's BF16 dot product has half the speed of fp32, so there the set that widens the weights is better.
  if (__builtin_cpu_is("intel")) std::swap(sets.back(), sets[sets.size() - 2]);
  if (has_amx()) sets.push_back({"avx512-amx", &avx512_kernels, &packed_avx512_kernels.amx});
#endif
  return sets;
}

const InstructionSet& wanted_set() {
  const char* const wanted = std::getenv("WEFT_ISA");
  if (wanted == nullptr || *wanted == '\0') return instruction_sets().back();
  Names names;
  for (const InstructionSet& set : instruction_sets()) {
    if (set.name == wanted) return set;
    names.emplace_back(set.name);
  }
  throw Error("WEFT_ISA is {}, which this CPU cannot run; unset it or choose from: {}", quote(wanted),
              join_list(names, ", "));
}

const InstructionSet*& chosen_set() {
  static const InstructionSet* set = &wanted_set();
  return set;
}

}  // namespace

#ifdef __x86_64__
const bool has_prefetchw = [] {
  std::array<unsigned, 4> registers{};
  __get_cpuid(0x80000001, &registers[0], &registers[1], &registers[2], &registers[3]);
  return (registers[2] & bit_PRFCHW) != 0;
}();
#endif

std::span<const InstructionSet> instruction_sets() {
  static const auto* const sets = new std::vector(supported_sets());  // outlasts static destructors
  return *sets;
}

void use_instruction_set(const InstructionSet& set) { chosen_set() = &set; }

const InstructionSet& instruction_set() { return *chosen_set(); }

const PackedKernels& low_precision_kernels() {
  const PackedKernels* set = instruction_set().packed;
#ifdef __x86_64__
  // AMX enlarges the signal frames of the whole process, which may be another program's, so only its first
  // use asks for it. Linux refuses if some thread's signal stack is too small.
  if (set == &packed_avx512_kernels.amx) {
    constexpr long request_permission = 0x1023, tile_data = 18;
    static const bool is_granted = syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
    if (!is_granted) set = &packed_avx512_kernels.vnni;
  }
#endif
  return *set;
}

}  // namespace weft
