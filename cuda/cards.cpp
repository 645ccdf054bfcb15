// Finds the cards of this machine and how busy they are.
#include "cards.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"
#include "check.h"

namespace weft {
namespace {

// NVML comes with the driver and may be missing, so it is loaded by hand. Its calls return 0 for success.
class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)), is_running_(call("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() {
    if (is_running_) call("nvmlShutdown");
  }

  // NVML and CUDA number the cards differently, but agree on the bus.
  bool measure(Card& card) const {
    std::array<char, 32> bus{};
    void* handle = nullptr;
    struct {
      unsigned long long total, free, used;
    } memory{};
    struct {
      unsigned processors, memory;
    } busy{};
    if (!is_running_ || cudaDeviceGetPCIBusId(bus.data(), bus.size(), card.index) != cudaSuccess ||
        !call("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &handle) ||
        !call("nvmlDeviceGetMemoryInfo", handle, &memory))
      return false;
    card.free_memory = static_cast<Index>(memory.free);
    if (call("nvmlDeviceGetUtilizationRates", handle, &busy)) card.utilisation = busy.processors;
    return true;
  }

 private:
  template <class... Args>
  bool call(const char* name, Args... args) const {
    void* const function = library_ != nullptr ? dlsym(library_, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Args...)>(function)(args...) == 0;
  }

  void* library_;
  bool is_running_;
};

// Slow, since it has to start the card.
bool measure_with_cuda(Card& card) {
  size_t free = 0, total = 0;
  if (cudaSetDevice(card.index) != cudaSuccess || cudaMemGetInfo(&free, &total) != cudaSuccess) return false;
  card.free_memory = static_cast<Index>(free);
  return cudaDeviceReset() == cudaSuccess;
}

Card describe(int index) {
  cudaDeviceProp facts{};
  int kilohertz = 0;
  check(cudaGetDeviceProperties(&facts, index), "describing itself");
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, index), "describing itself");
  return {.index = index,
          .name = facts.name,
          .multiprocessors = facts.multiProcessorCount,
          .architecture = 10 * facts.major + facts.minor,
          .gigahertz = kilohertz / 1e6,
          .memory = static_cast<Index>(facts.totalGlobalMem),
          .utilisation = {}};
}

}  // namespace

int count_cards() {
  int count = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaDriverGetVersion(&driver);
  throw Error("no usable card ({}); check nvidia-smi, or use the CPU build of plain 'make'",
              driver == 0 ? "there is no NVIDIA driver" : cudaGetErrorString(status));
}

std::vector<Card> list_cards() {
  const int count = count_cards();
  const Nvml nvml;
  std::vector<Card> cards;
  for (int index = 0; index < count; ++index) {
    if (Card card = describe(index); nvml.measure(card) || measure_with_cuda(card)) cards.push_back(card);
  }
  cudaGetLastError();  // a card that was passed over is no fault of the next call
  if (cards.empty()) throw Error("no card can be used now; see with nvidia-smi what holds them");
  return cards;
}

const Card& least_used(std::span<const Card> cards) {
  const auto rank = [](const Card& card) {
    return std::tuple(card.utilisation.value_or(0), -card.free_memory, card.index);
  };
  return *std::min_element(cards.begin(), cards.end(),
                           [&](const Card& a, const Card& b) { return rank(a) < rank(b); });
}

}  // namespace weft
