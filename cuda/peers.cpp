// Joins cards by NCCL. It is large and often missing, so it is loaded by hand and only when it is of use, and
// the little that is needed of its interface, which all of version 2 shares, is declared here.
#include "compute/peers.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cards.h"
#include "check.h"
#include "streams.h"

namespace weft {
namespace {

constexpr int nccl_bytes = 1, nccl_floats = 7, nccl_sum = 0;

void* nccl = nullptr;

template <class Result, class... Args>
Result call_nccl(const char* name, Args... args) {
  void* const function = dlsym(nccl, name);
  if (function == nullptr) throw Error("this NCCL lacks {}; install a newer one", name);
  return reinterpret_cast<Result (*)(Args...)>(function)(args...);
}

template <class... Args>
void run_nccl(const char* name, Args... args) {
  if (const int status = call_nccl<int>(name, args...); status != 0) {
    throw Error("{} failed: {}; set NCCL_DEBUG=WARN to see why, or WEFT_NCCL=never to do without it", name,
                call_nccl<const char*>("ncclGetErrorString", status));
  }
}

// Every operation works in place.
class NcclCards final : public PeerCards {
 public:
  NcclCards(const PeerInvitation& invitation, int rank, int count) : rank_(rank), count_(count) {
    run_nccl("ncclCommInitRank", &communicator_, count, invitation, rank);
  }

  void sum(Vector values) override {
    run("ncclAllReduce", values.raw(), values.raw(), values.size(), nccl_floats, nccl_sum);
  }

  void sum_slices(Vector values, Index slice) override {
    const Vector rest = left_over(values, slice);
    run_nccl("ncclGroupStart");
    run("ncclReduceScatter", values.raw(), values.raw() + rank_ * slice, slice, nccl_floats, nccl_sum);
    run("ncclReduce", rest.raw(), rest.raw(), rest.size(), nccl_floats, nccl_sum, count_ - 1);
    run_nccl("ncclGroupEnd");
  }

  void spread_slices(Vector values, Index slice) override {
    const Vector rest = left_over(values, slice);
    run_nccl("ncclGroupStart");
    run("ncclAllGather", values.raw() + rank_ * slice, values.raw(), slice, nccl_floats);
    run("ncclBroadcast", rest.raw(), rest.raw(), rest.size(), nccl_floats, count_ - 1);
    run_nccl("ncclGroupEnd");
  }

  void broadcast(DeviceSpan<std::byte> bytes) override {
    run("ncclBroadcast", bytes.raw(), bytes.raw(), bytes.size(), nccl_bytes, 0);
  }

  void gather(DeviceSpan<std::byte> all) override {
    const Index each = all.size() / count_;
    run("ncclAllGather", all.raw() + rank_ * each, all.raw(), each, nccl_bytes);
  }

 private:
  Vector left_over(Vector values, Index slice) const {
    return values.part(slice * count_, values.size() - slice * count_);
  }

  template <class... Args>
  void run(const char* name, const void* from, void* to, Index count, Args... args) {
    if (count > 0) run_nccl(name, from, to, static_cast<size_t>(count), args..., communicator_, stream());
  }

  int rank_, count_;
  void* communicator_ = nullptr;
};

}  // namespace

void* staging_bytes(Index bytes) {
  static void* memory = nullptr;
  static Index size = 0;
  if (bytes <= size) return memory;
  const Index wanted = bytes + bytes / 4;
  cudaFreeHost(std::exchange(memory, nullptr));
  size = 0;
  check(cudaMallocHost(&memory, wanted), "setting host memory aside");
  size = wanted;
  return memory;
}

int cards_on_machine() { return count_cards(); }

CardIdentity card_identity() {
  int card = 0;
  cudaDeviceProp facts{};
  check(cudaGetDevice(&card), "describing itself");
  check(cudaGetDeviceProperties(&facts, card), "describing itself");
  CardIdentity identity;
  std::copy_n(facts.uuid.bytes, identity.size(), identity.begin());
  return identity;
}

bool load_nccl() {
  nccl = dlopen("libnccl.so.2", RTLD_NOW);
  return nccl != nullptr;
}

PeerInvitation invite_peers() {
  PeerInvitation invitation{};
  run_nccl("ncclGetUniqueId", &invitation);
  return invitation;
}

std::unique_ptr<PeerCards> join_peers(const PeerInvitation& invitation, int rank, int count) {
  return std::make_unique<NcclCards>(invitation, rank, count);
}

}  // namespace weft
