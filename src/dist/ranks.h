// The ranks of a job, which are the processes that mpirun or srun started, and their collectives on host
// memory. A plain start is a job of one rank, in which collectives do nothing. Every rank must call what is
// marked "collective", in the same order, from its main thread.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "backend/formula.h"
#include "base/types.h"

namespace weft {

// An interface, so that only a program that calls init_mpi() links MPI. Every collective works in place, on a
// buffer of any size. Rank r's shard starts at element r * shard_size, and the last rank's runs to the end.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual void barrier() = 0;
  virtual void broadcast(std::span<std::byte> bytes) = 0;  // from rank 0
  virtual void all_reduce(std::span<Real> values) = 0;
  virtual void reduce_scatter(std::span<Real> values, Index shard_size) = 0;
  virtual void all_gather(std::span<std::byte> bytes, Index shard_size) = 0;

  virtual void finalize() = 0;

  // Ends every rank with this exit status. However many ranks call it, one message is printed.
  [[noreturn]] virtual void abort(std::string_view message, int status) = 0;
};

bool has_mpi();

// Null in a build without MPI. MPI's counts are ints, so a buffer over `chunk_bytes` takes several calls.
std::unique_ptr<ProcessGroup> init_mpi(Index chunk_bytes = Index{1} << 30);

// ---- Start and end. TrainerTool does these for the tools.

// Calls `init` only if a launcher started several ranks, and throws if they cannot be connected. From then on
// usable_cores() and usable_memory() are this rank's share of its machine, and pipes are refused as input.
void init_process_group(std::unique_ptr<ProcessGroup> (*init)());

// Null in a job of one rank.
ProcessGroup* process_group();

// ---- This rank's place

int rank();
int local_rank();  // among the ranks of this machine
int world_size();

// Only rank 0 writes files and prints. The notes and warnings of the others are dropped.
inline bool is_first_rank() { return rank() == 0; }

// For an output: the path itself in rank 0, and /dev/null in the others.
std::string path_for_rank(const std::string& path);

struct Shard {
  Index first = 0, count = 0;

  template <class T>
  std::span<T> of(std::span<T> all) const {
    return all.subspan(first, count);
  }
};

// A rank's range of so many items. The ranges differ by at most one item, and may be empty.
Shard shard_of_rank(Index items, int which = rank());

// ---- Collectives on host memory

void barrier();

// The buffer has world_size() equal parts, and each becomes what its rank has there.
void all_gather_bytes(std::span<std::byte> all);

// Returns the value of each rank.
template <class T>
requires std::is_trivially_copyable_v<T> std::vector<T> all_gather_object(const T& own) {
  std::vector<T> all(world_size(), own);
  all_gather_bytes(std::as_writable_bytes(std::span(all)));
  return all;
}

// From rank 0.
void broadcast_bytes(std::span<std::byte> bytes);

template <class T>
requires std::is_trivially_copyable_v<T>
void broadcast(T& value) { broadcast_bytes(std::as_writable_bytes(std::span(&value, 1))); }

// Whether it is true in any rank.
bool any_rank(bool is_true);

// Throws unless all ranks have the same text. `what` completes "rank 1 differs from rank 0 in its ...".
void require_same_in_all_ranks(std::string_view text, std::string_view what);

// While an Interruption lives: whether a signal is pending in any rank. If so, it now is in all. Let rank 0
// save its work before any rank exits.
bool agree_on_signal();

// Ends a job of several ranks with rank 0's message and the pending signal's status, or else returns, and the
// caller ends its own process. After forwarding a signal, MPICH's mpirun may return 0 unless a rank aborts.
void abort_after_signal(std::string_view message);

}  // namespace weft
