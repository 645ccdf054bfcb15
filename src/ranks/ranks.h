// The ranks of a job: the processes that mpirun or srun started together. A plain start is a job of one rank,
// in which all that follows costs nothing. What says "together" must be called by every rank, in one order.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/types.h"

namespace weft {

int rank();
int rank_count();

// The first rank alone writes files and reports. The notes and warnings of the others are dropped.
inline bool is_first_rank() { return rank() == 0; }

// For an output: the path itself in the first rank, and /dev/null in the others.
std::string path_for_rank(const std::string& path);

struct Share {
  Index first = 0, count = 0;

  template <class T>
  std::span<T> of(std::span<T> all) const {
    return all.subspan(first, count);
  }
};

// A rank's stretch of so many items. The stretches differ by at most one item, and may be empty.
Share share_of_rank(Index items, int which = rank());

// Together. Every rank gets the same bits. T is float, double or Index.
template <class T>
void sum_over_ranks(std::span<T> values);

// Together: whether it is true in any rank.
bool any_rank(bool is_true);

// Together: gives every rank the bytes of the first.
void broadcast_bytes(std::span<std::byte> bytes);

template <class T>
requires std::is_trivially_copyable_v<T>
void broadcast(T& value) { broadcast_bytes(std::as_writable_bytes(std::span(&value, 1))); }

// Together: `all` has equal parts, one for each rank, and each fills in the others' with theirs.
void gather_bytes(std::span<std::byte> all);

// Together: the value of each rank.
template <class T>
requires std::is_trivially_copyable_v<T> std::vector<T> gather(const T& own) {
  std::vector<T> all(rank_count(), own);
  gather_bytes(std::as_writable_bytes(std::span(all)));
  return all;
}

// Together: throws unless all have the same text. `what` completes "rank 1 has other ... than rank 0".
void require_same_in_all_ranks(std::string_view text, std::string_view what);

// Together, while an Interruption lives: whether a signal is pending in any rank. If so, it now is in all.
// Have the first rank save its work, and then call wait_for_ranks() before any gives way.
bool agree_on_signal();

// Together.
inline void wait_for_ranks() { any_rank(false); }

}  // namespace weft
