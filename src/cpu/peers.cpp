// The CPU has no cards to join, and its values are on the host already.
#include "compute/peers.h"

namespace weft {

void* staging_bytes(Index) { return nullptr; }
int cards_on_machine() { return 0; }
CardIdentity card_identity() { return {}; }
bool load_nccl() { return false; }
PeerInvitation invite_peers() { return {}; }
std::unique_ptr<PeerCards> join_peers(const PeerInvitation&, int, int) { return nullptr; }

}  // namespace weft
