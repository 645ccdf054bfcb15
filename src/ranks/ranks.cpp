// What the ranks of a job do together. All of it is built on transfers between two ranks, rather than on
// MPI's collectives, whose order of adding depends on the library and the network.
#include "ranks/ranks.h"

#include <algorithm>
#include <csignal>
#include <functional>

#include "base/error.h"
#include "base/interruption.h"
#include "ranks/membership.h"
#include "ranks/slices.h"
#include "ranks/witness.h"

namespace weft {
namespace {

// Each rank begins with another, so that none is asked by all at once.
template <class Body>
void for_each_other_rank(const Body& body) {
  for (int turn = 1; turn < rank_count(); ++turn) body((rank() + turn) % rank_count());
}

template <class PartOf>
void swap_parts(const PartOf& part_of) {
  if (rank_count() == 1) return;
  const std::unique_ptr<Shipment> shipment = link_to_ranks().ship();
  for_each_other_rank([&](int other) { shipment->send(other, part_of(rank())); });
  for_each_other_rank([&](int other) { shipment->receive(other, part_of(other)); });
  shipment->wait();
}

}  // namespace

std::string path_for_rank(const std::string& path) {
  return is_first_rank() || path.empty() ? path : "/dev/null";
}

Share share_of_rank(Index items, int which) {
  const Index each = items / rank_count(), rest = items % rank_count();
  return {which * each + std::min<Index>(which, rest), each + (which < rest ? 1 : 0)};
}

Share slice_of_rank(Index size, int which) {
  constexpr Index alignment = 64;
  const Index each = size / rank_count() / alignment * alignment;
  return {which * each, which + 1 < rank_count() ? each : size - which * each};
}

// Values arrive in rounds that are small enough to be still in the cache when they are added.
template <class T>
void sum_slices(std::span<T> values) {
  if (rank_count() == 1) return;
  constexpr size_t round = (size_t{256} << 10) / sizeof(T);
  const auto slice = [&](int which) { return slice_of_rank(std::ssize(values), which).of(values); };
  const auto round_at = [&](std::span<T> all, size_t at) {
    return all.subspan(at, std::min(round, all.size() - at));
  };
  const std::span<T> own = slice(rank());
  static std::vector<T> arrivals;
  arrivals.resize(std::max(arrivals.size(), std::min(round, own.size()) * rank_count()));

  const std::unique_ptr<Shipment> out = link_to_ranks().ship(), in = link_to_ranks().ship();
  for_each_other_rank([&](int other) {
    for (size_t at = 0; at < slice(other).size(); at += round)
      out->send(other, std::as_bytes(round_at(slice(other), at)));
  });
  for (size_t at = 0; at < own.size(); at += round) {
    const std::span<T> part = round_at(own, at);
    const auto from = [&](int other) {
      return std::span(arrivals).subspan(other * part.size(), part.size());
    };
    for_each_other_rank([&](int other) { in->receive(other, std::as_writable_bytes(from(other))); });
    in->wait();
    for_each_other_rank([&](int other) {
      std::transform(part.begin(), part.end(), from(other).begin(), part.begin(), std::plus<T>());
    });
  }
  out->wait();
}

template <class T>
void spread_slices(std::span<T> values) {
  swap_parts(
      [&](int which) { return std::as_writable_bytes(slice_of_rank(std::ssize(values), which).of(values)); });
}

template <class T>
void sum_over_ranks(std::span<T> values) {
  sum_slices(values);
  spread_slices(values);
}

template void sum_slices(std::span<float>);
template void sum_slices(std::span<double>);
template void spread_slices(std::span<float>);
template void spread_slices(std::span<double>);
template void sum_over_ranks(std::span<float>);
template void sum_over_ranks(std::span<double>);
template void sum_over_ranks(std::span<Index>);

bool any_rank(bool is_true) {
  Index count = is_true ? 1 : 0;
  sum_over_ranks(std::span(&count, 1));
  return count > 0;
}

// In each round, all the ranks that have the bytes hand them to one more.
void broadcast_bytes(std::span<std::byte> bytes) {
  for (int having = 1; having < rank_count(); having *= 2) {
    const std::unique_ptr<Shipment> shipment = link_to_ranks().ship();
    if (rank() < having && rank() + having < rank_count()) shipment->send(rank() + having, bytes);
    if (rank() >= having && rank() < 2 * having) shipment->receive(rank() - having, bytes);
    shipment->wait();
  }
}

void gather_bytes(std::span<std::byte> all) {
  const size_t each = all.size() / rank_count();
  swap_parts([&](int which) { return all.subspan(which * each, each); });
}

void require_same_in_all_ranks(std::string_view text, std::string_view what) {
  const std::vector<size_t> hashes = gather(std::hash<std::string_view>()(text));
  const auto odd = std::find_if(hashes.begin(), hashes.end(), [&](size_t hash) { return hash != hashes[0]; });
  if (odd != hashes.end())
    throw Error("rank {} has other {} than rank 0; give all ranks the same command, files and build of weft",
                odd - hashes.begin(), what);
}

bool agree_on_signal() {
  if (!any_rank(Interruption::is_pending())) return false;
  dismiss_witness();
  if (!Interruption::is_pending()) std::raise(SIGTERM);
  return true;
}

}  // namespace weft
