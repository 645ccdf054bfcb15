// Finds the GPUs of this machine, opens one, and manages its memory.
#include "backend/device.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>

#include "backend/communicator.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/strings.h"
#include "runtime.h"

namespace weft {
namespace {

// NVML comes with the driver and may be missing, so it is loaded with dlopen. Its calls return 0 for success.
class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)), is_running_(call("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() {
    if (is_running_) call("nvmlShutdown");
  }

  // NVML and CUDA number the GPUs differently, but agree on the bus.
  bool measure(Gpu& gpu) const {
    std::array<char, 32> bus{};
    void* handle = nullptr;
    struct {
      unsigned long long total, free, used;
    } memory{};
    struct {
      unsigned processors, memory;
    } busy{};
    if (!is_running_ || cudaDeviceGetPCIBusId(bus.data(), bus.size(), gpu.index) != cudaSuccess ||
        !call("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &handle) ||
        !call("nvmlDeviceGetMemoryInfo", handle, &memory))
      return false;
    gpu.free_memory = static_cast<Index>(memory.free);
    if (call("nvmlDeviceGetUtilizationRates", handle, &busy)) gpu.utilisation = busy.processors;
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

// Slow, since it has to create a context.
bool measure_with_cuda(Gpu& gpu) {
  size_t free = 0, total = 0;
  if (cudaSetDevice(gpu.index) != cudaSuccess || cudaMemGetInfo(&free, &total) != cudaSuccess) return false;
  gpu.free_memory = static_cast<Index>(free);
  return cudaDeviceReset() == cudaSuccess;
}

cudaDeviceProp properties_of(int gpu) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, gpu), "reading its properties");
  return properties;
}

Gpu find_gpu(int index) {
  const cudaDeviceProp properties = properties_of(index);
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, index), "reading its properties");
  return {.index = index,
          .name = properties.name,
          .multiprocessors = properties.multiProcessorCount,
          .architecture = 10 * properties.major + properties.minor,
          .gigahertz = kilohertz / 1e6,
          .memory = static_cast<Index>(properties.totalGlobalMem),
          .utilisation = {}};
}

int choose_gpu(DeviceChoice choice) {
  if (choice.kind == DeviceChoice::Kind::cpu)
    throw Error("this is the CUDA build, which cannot train on the CPU; use the build of plain 'make'");
  const int count = gpu_count();
  if (choice.kind == DeviceChoice::Kind::automatic) return count == 1 ? 0 : least_used(list_gpus()).index;
  if (choice.gpu >= count) {
    throw Error("there is no GPU {}: the GPUs here are numbered 0 to {}; weft-info lists them", choice.gpu,
                count - 1);
  }
  return choice.gpu;
}

std::string describe(const Gpu& gpu) {
  return fmt::format("{}, {} multiprocessors, {:.2f} GHz, {} MB, {} MB free, sm_{}{}", gpu.name,
                     gpu.multiprocessors, gpu.gigahertz, gpu.memory >> 20, gpu.free_memory >> 20,
                     gpu.architecture, gpu.utilisation ? fmt::format(", {}% used", *gpu.utilisation) : "");
}

// Small uploads are staged in a ring of pinned buffers, so that the host need not wait for queued steps.
struct Slot {
  static constexpr Index bytes = 1 << 20;
  void* memory = nullptr;
  cudaEvent_t emptied = nullptr;
};

Slot& free_slot() {
  static std::array<Slot, 4> ring;
  static size_t uses = 0;
  Slot& slot = ring[uses++ % ring.size()];
  if (slot.memory == nullptr) {
    check(cudaMallocHost(&slot.memory, Slot::bytes), "uploading data");
    check(cudaEventCreateWithFlags(&slot.emptied, cudaEventDisableTiming), "uploading data");
  }
  check(cudaEventSynchronize(slot.emptied), "uploading data");
  return slot;
}

// The number of each live allocation, counted from 0. It outlasts static destructors.
std::map<void*, Index>& live_allocations() {
  static auto* const numbers = new std::map<void*, Index>;
  return *numbers;
}

Index allocations = 0;
int opened_gpu = 0;

std::mutex gpu_in_use;
int gpu_of_caller = 0;

}  // namespace

int gpu_count() {
  int count = 0, driver = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cudaDriverGetVersion(&driver);
  throw Error("no usable GPU ({}); check nvidia-smi, or use the CPU build of plain 'make'",
              driver == 0 ? "there is no NVIDIA driver" : cudaGetErrorString(status));
}

std::vector<Gpu> list_gpus() {
  const int count = gpu_count();
  const Nvml nvml;
  std::vector<Gpu> gpus;
  for (int index = 0; index < count; ++index) {
    if (Gpu gpu = find_gpu(index); nvml.measure(gpu) || measure_with_cuda(gpu)) gpus.push_back(gpu);
  }
  cudaGetLastError();  // clears the error of a GPU that was skipped
  if (gpus.empty()) throw Error("no GPU can be used now; see with nvidia-smi what holds them");
  return gpus;
}

const Gpu& least_used(std::span<const Gpu> gpus) {
  return *std::ranges::min_element(gpus, {}, [](const Gpu& gpu) {
    return std::tuple(gpu.utilisation.value_or(0), -gpu.free_memory, gpu.index);
  });
}

std::string open_device(DeviceChoice choice) {
  opened_gpu = choose_gpu(choice);
  check(cudaSetDevice(opened_gpu), "starting");
  return fmt::format("GPU {} ({})", opened_gpu, properties_of(opened_gpu).name);
}

GpuUuid gpu_uuid() { return std::bit_cast<GpuUuid>(properties_of(opened_gpu).uuid); }

Properties describe_devices(DeviceChoice choice) {
  const bool is_automatic = choice.kind == DeviceChoice::Kind::automatic;
  const int named = is_automatic ? 0 : choose_gpu(choice);
  Properties properties;
  try {
    const std::vector<Gpu> gpus = list_gpus();
    for (const Gpu& gpu : gpus) properties.emplace_back(fmt::format("GPU {}", gpu.index), describe(gpu));
    properties.emplace_back("device", std::to_string(is_automatic ? least_used(gpus).index : named));
  } catch (const Error& none) {
    properties.emplace_back("device", none.what());
  }
  return properties;
}

bool device_is_host() { return false; }

void* device_allocate(Index bytes, std::string_view purpose) {
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    size_t free = 0, total = 0;
    cudaMemGetInfo(&free, &total);
    throw OutOfMemory(
        "not enough memory for {} on the GPU: {} needed, {} left; choose a smaller size, vocabulary or "
        "batch",
        purpose, show_bytes(static_cast<double>(bytes)), show_bytes(static_cast<double>(free)));
  }
  check(status, "allocating memory");
  live_allocations()[address] = allocations++;
  return address;
}

void device_free(void* address) {
  cudaFree(address);
  live_allocations().erase(address);
}

Index allocations_so_far() { return allocations; }
Index frees_so_far() { return allocations - std::ssize(live_allocations()); }

Index frees_among_first(Index count) {
  return count -
         std::ranges::count_if(live_allocations(), [&](const auto& each) { return each.second < count; });
}

void copy_to_device(const void* from, void* to, Index bytes) {
  Slot* const slot = bytes <= Slot::bytes ? &free_slot() : nullptr;
  if (slot != nullptr) from = std::memcpy(slot->memory, from, bytes);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream()), "uploading data");
  check(slot != nullptr ? cudaEventRecord(slot->emptied, stream()) : cudaStreamSynchronize(stream()),
        "uploading data");
}

void copy_in_background(const void* from, void* to, Index bytes) {
  check(cudaSetDevice(opened_gpu), "uploading data");  // the current GPU is per thread
  cudaStream_t own = nullptr;
  check(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking), "uploading data");
  const cudaError_t started = cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, own);
  const cudaError_t ended = cudaStreamSynchronize(own);
  cudaStreamDestroy(own);
  check(started != cudaSuccess ? started : ended, "uploading data");
}

void copy_on_device(const void* from, void* to, Index bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()), "copying memory");
}

void copy_to_host(const void* from, void* to, Index bytes) {
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost), "downloading results");
}

DeviceGuard::DeviceGuard() {
  gpu_in_use.lock();
  if (cudaGetDevice(&gpu_of_caller) != cudaSuccess) gpu_of_caller = 0;
  cudaSetDevice(0);
}

DeviceGuard::~DeviceGuard() {
  if (gpu_of_caller != 0) cudaSetDevice(gpu_of_caller);
  gpu_in_use.unlock();
}

DeviceChoice DeviceGuard::device() { return {.kind = DeviceChoice::Kind::gpu, .gpu = 0}; }

void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  const bool is_wrong_build = status == cudaErrorNoKernelImageForDevice;
  throw Error("the GPU failed while {}: {}; {}", action, cudaGetErrorString(status),
              is_wrong_build ? "build again with this GPU's number, which weft-info shows, in CUDA_ARCH"
                             : "look at it with nvidia-smi, or choose another with " + option_name("device"));
}

int gpu_attribute(cudaDeviceAttr attribute) {
  int gpu = 0, value = 0;
  check(cudaGetDevice(&gpu), "reading its properties");
  check(cudaDeviceGetAttribute(&value, attribute, gpu), "reading its properties");
  return value;
}

}  // namespace weft
