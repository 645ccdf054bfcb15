// The devices of the ranks.
#include "ranks/devices.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/messages.h"
#include "compute/peers.h"
#include "ranks/membership.h"

namespace weft {
namespace {

PeerCards* peers = nullptr;  // never destroyed, for that would wait for ranks that may be gone

std::string wish_for_nccl() {
  const char* const text = std::getenv("WEFT_NCCL");
  std::string wish = text != nullptr && *text != 0 ? text : "auto";
  if (wish != "auto" && wish != "always" && wish != "never")
    throw UsageError("WEFT_NCCL is {}; set it to auto, always or never", quote(wish));
  return wish;
}

bool each_has_own_card() {
  std::vector<CardIdentity> cards = gather(card_identity());
  std::sort(cards.begin(), cards.end());
  return std::adjacent_find(cards.begin(), cards.end()) == cards.end();
}

void connect_cards() {
  const std::string wish = wish_for_nccl();
  require_same_in_all_ranks(wish, "values of WEFT_NCCL");
  if (wish == "never" || (wish == "auto" && rank_count() == 1)) return;
  if (!each_has_own_card()) {
    if (wish == "auto") return;
    throw UsageError("NCCL needs a card for each rank; start fewer ranks, or unset WEFT_NCCL");
  }
  if (any_rank(!load_nccl())) {
    constexpr std::string_view cure = "install NCCL 2, or add its folder to LD_LIBRARY_PATH";
    if (wish == "always") throw Error("libnccl.so.2 cannot be loaded; {}", cure);
    return warn("libnccl.so.2 cannot be loaded, so the cards exchange slowly, through the hosts; {}", cure);
  }
  PeerInvitation invitation = is_first_rank() ? invite_peers() : PeerInvitation();
  broadcast(invitation);
  peers = join_peers(invitation, rank(), rank_count()).release();
}

// Runs an operation of the hosts that reads one part of the values and changes another.
template <class T>
void through_host(DeviceSpan<T> values, Share read, Share changed, void (*operation)(std::span<T>)) {
  if (rank_count() == 1) return;
  if (device_is_host()) return operation(host_view(values));
  const std::span<T> staged = staging_room<T>(values.size());
  download_into(values.part(read.first, read.count), read.of(staged));
  operation(staged);
  upload(changed.of(staged), values.part(changed.first, changed.count));
}

template <class T>
void through_host(DeviceSpan<T> values, void (*operation)(std::span<T>)) {
  through_host(values, {0, values.size()}, {0, values.size()}, operation);
}

}  // namespace

std::string open_devices(DeviceChoice choice) {
  if (rank_count() > 1 && !device_is_host() && choice.kind == DeviceChoice::Kind::automatic)
    choice = {DeviceChoice::Kind::card, rank_on_machine() % cards_on_machine()};
  std::string name = open_device(choice);
  require_same_in_all_ranks(device_is_host() ? "host" : "card", "devices");
  if (!device_is_host()) connect_cards();
  if (!devices_exchange()) return name;
  return fmt::format("{} rank{} joined by {}, the first with {}", rank_count(), rank_count() == 1 ? "" : "s",
                     peers != nullptr ? "NCCL" : "MPI", name);
}

bool devices_exchange() { return rank_count() > 1 || peers != nullptr; }

void sum_over_ranks(Vector values) {
  if (peers != nullptr) return peers->sum(values);
  through_host(values, sum_over_ranks<Real>);
}

void sum_slices(Vector values) {
  if (peers != nullptr) return peers->sum_slices(values, slice_of_rank(values.size(), 0).count);
  through_host(values, {0, values.size()}, slice_of_rank(values.size()), sum_slices<Real>);
}

void spread_slices(Vector values) {
  if (peers != nullptr) return peers->spread_slices(values, slice_of_rank(values.size(), 0).count);
  through_host(values, slice_of_rank(values.size()), {0, values.size()}, spread_slices<Real>);
}

void broadcast_bytes(DeviceSpan<std::byte> bytes) {
  if (peers != nullptr) return peers->broadcast(bytes);
  through_host(bytes, broadcast_bytes);
}

void gather_bytes(DeviceSpan<std::byte> all) {
  if (peers != nullptr) return peers->gather(all);
  through_host(all, gather_bytes);
}

}  // namespace weft
