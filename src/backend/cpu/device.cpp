// The CPU as the device: the choice of SIMD kernels, and memory, which is the host's.
#include "backend/device.h"

#include <cstdlib>
#include <cstring>

#include "backend/cpu/kernels.h"
#include "backend/cpu/packed_kernels.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "base/threads.h"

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

constexpr Index huge_page = Index{2} << 20;

void refuse_gpu(DeviceChoice choice) {
  if (choice.kind == DeviceChoice::Kind::gpu) {
    throw Error("this is the CPU build, which cannot use GPU {}; use the build of 'make BACKEND=cuda'",
                choice.gpu);
  }
}

}  // namespace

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

std::string open_device(DeviceChoice choice) {
  refuse_gpu(choice);
  return fmt::format("{} CPU thread{} with {} kernels", thread_count(), thread_count() == 1 ? "" : "s",
                     instruction_set().name);
}

Properties describe_devices(DeviceChoice choice) {
  refuse_gpu(choice);
  return {{"instruction set", std::string(instruction_set().name)}, {"device", "cpu"}};
}

bool device_is_host() { return true; }

// Training visits rows at random, so without huge pages nearly every visit would miss the TLB.
void* device_allocate(Index bytes, std::string_view purpose) {
  constexpr std::string_view hint = "choose a smaller size, vocabulary or batch, or allow more memory";
  const bool is_large = bytes >= huge_page;
  if (is_large) require_memory(static_cast<double>(bytes), purpose, hint);
  void* address = nullptr;
  if (posix_memalign(&address, is_large ? huge_page : cache_line, bytes) != 0) {
    throw OutOfMemory("not enough memory for {}: the system refused {}; {}", purpose,
                      show_bytes(static_cast<double>(bytes)), hint);
  }
  if (is_large) advise_huge_pages(address, bytes);
  return address;
}

void device_free(void* address) { std::free(address); }

void device_zero(void* address, Index bytes) {
  constexpr Index at_once = 1 << 17;
  parallel_for_affine(divide_up(bytes, at_once), [&](Index part, int) {
    std::memset(static_cast<char*>(address) + part * at_once, 0, std::min(at_once, bytes - part * at_once));
  });
}

void copy_to_device(const void* from, void* to, Index bytes) { std::memcpy(to, from, bytes); }
void copy_in_background(const void* from, void* to, Index bytes) { std::memcpy(to, from, bytes); }
void copy_on_device(const void* from, void* to, Index bytes) { std::memcpy(to, from, bytes); }
void copy_to_host(const void* from, void* to, Index bytes) { std::memcpy(to, from, bytes); }

DeviceGuard::DeviceGuard() = default;
DeviceGuard::~DeviceGuard() = default;
DeviceChoice DeviceGuard::device() { return {}; }

}  // namespace weft
