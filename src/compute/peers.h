// What it takes for the devices of several processes to exchange values: NCCL, or a way through the host.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "compute/matrix.h"

namespace weft {

// Only where device_is_host().
template <class T>
std::span<T> host_view(DeviceSpan<T> values) {
  return {values.raw(), static_cast<size_t>(values.size())};
}

template <class T>
DeviceSpan<std::byte> bytes_of(DeviceSpan<T> values) {
  return {reinterpret_cast<std::byte*>(values.raw()), values.bytes()};
}

template <class T>
void download_into(std::type_identity_t<DeviceSpan<const T>> from, std::span<T> to) {
  if (from.size() > 0) copy_to_host(from.raw(), to.data(), from.bytes());
}

// The rest is only for cards.

// Host memory that a card copies at its full speed. Valid until the next call.
void* staging_bytes(Index bytes);

template <class T>
std::span<T> staging_room(Index size) {
  return {static_cast<T*>(staging_bytes(size * Index{sizeof(T)})), static_cast<size_t>(size)};
}

int cards_on_machine();

// Of the card that is open. No other in the world has the same.
using CardIdentity = std::array<char, 16>;
CardIdentity card_identity();

// The cards of all ranks. Each operation takes its turn among the card's other work. See ranks/devices.h.
class PeerCards {
 public:
  virtual ~PeerCards() = default;

  virtual void sum(Vector values) = 0;

  // Each rank has a slice of this size, and the last also what is left over.
  virtual void sum_slices(Vector values, Index slice) = 0;
  virtual void spread_slices(Vector values, Index slice) = 0;

  virtual void broadcast(DeviceSpan<std::byte> bytes) = 0;
  virtual void gather(DeviceSpan<std::byte> all) = 0;
};

// Once all have loaded NCCL, one rank invites, and all join with its invitation.
using PeerInvitation = std::array<char, 128>;
bool load_nccl();
PeerInvitation invite_peers();
std::unique_ptr<PeerCards> join_peers(const PeerInvitation& invitation, int rank, int count);

}  // namespace weft
