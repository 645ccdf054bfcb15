// A build without MPI has no link.
#include "ranks/link.h"

namespace weft {

bool has_mpi() { return false; }
std::unique_ptr<Link> open_link() { return nullptr; }

}  // namespace weft
