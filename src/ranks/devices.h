// The devices of the ranks, and what they do together with values that lie on them. Where every rank has a
// card of its own, NCCL carries the values and nothing waits for the card. Otherwise they pass through the
// hosts. None of this can be part of a Replay.
#pragma once

#include "compute/matrix.h"
#include "ranks/slices.h"

namespace weft {

// Together, in place of open_device. With "auto", the ranks of a machine take its cards in turn.
std::string open_devices(DeviceChoice choice);

// Whether there are several ranks, or WEFT_NCCL=always has a single one exchange with itself.
bool devices_exchange();

// As their namesakes for the host.
void sum_over_ranks(Vector values);
void sum_slices(Vector values);
void spread_slices(Vector values);
void broadcast_bytes(DeviceSpan<std::byte> bytes);
void gather_bytes(DeviceSpan<std::byte> all);

}  // namespace weft
