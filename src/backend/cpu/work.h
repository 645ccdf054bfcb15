// What the CPU's operations share: parallel loops, per-thread workspaces, and fp32 copies of bf16 matrices.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <new>

#include "backend/cpu/kernels.h"
#include "base/threads.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace weft {

// Treats denormals as zero on this thread while it lives, since arithmetic on them can be 100 times slower.
class [[maybe_unused]] FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | flush_results | flush_operands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned flush_results = 0x8000, flush_operands = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

// This thread's workspace of the given type. A thread_local would already be destroyed when a program calls
// libweft from its own destructors, whereas a pthread key's value outlasts those.
template <class Workspace>
Workspace& thread_workspace() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void* workspace) { delete static_cast<Workspace*>(workspace); }) != 0)
      throw std::bad_alloc();
    return made;
  }();
  if (void* const kept = pthread_getspecific(key)) return *static_cast<Workspace*>(kept);
  auto workspace = std::make_unique<Workspace>();
  if (pthread_setspecific(key, workspace.get()) != 0) throw std::bad_alloc();
  return *workspace.release();
}

// This thread's memory for packed panels, aligned to a cache line.
inline Real* panel_workspace(Index count) {
  struct Panels : std::vector<Real> {};
  Panels& values = thread_workspace<Panels>();
  values.resize(std::max<size_t>(values.size(), count + cache_line));
  void* start = values.data();
  size_t bytes = values.size() * sizeof(Real);
  return static_cast<Real*>(std::align(cache_line, count * sizeof(Real), start, bytes));
}

// Calls body(first, end) for ranges of `grain` items. Every thread flushes denormals, so that a result does
// not depend on which thread took which range.
template <class Body>
void for_each_range(Index count, Index grain, const Body& body) {
  parallel_for_affine(divide_up(count, grain), [&](Index range, int) {
    const FlushDenormals flush;
    body(range * grain, std::min(count, (range + 1) * grain));
  });
}

// The fewest rows that are worth a task of the thread pool.
inline Index rows_per_range(Index columns) {
  constexpr Index values = 1 << 13;
  return divide_up(values, std::max<Index>(columns, 1));
}

// Calls body(row) for each row.
template <class Body>
void for_each_row(Index rows, Index columns, const Body& body) {
  for_each_range(rows, rows_per_range(columns), [&](Index first, Index end) {
    for (Index row = first; row < end; ++row) body(row);
  });
}

// Lets an fp32 kernel take any matrix. One in bf16 is copied, and if it is an output, rounded back at the end
// of the scope. That is slow, but only tests give the CPU a bf16 matrix.
template <class Byte>
class AsFp32 : public decltype(MatrixView<Byte>().fp32()) {
  using View = decltype(MatrixView<Byte>().fp32());

 public:
  explicit AsFp32(MatrixView<Byte> x) : original_(x), copy_(x.is_bf16() ? x.rows() * x.columns() : 0) {
    const Matrix copy({copy_.data(), 0}, x.rows(), x.columns(), x.columns());
    if (x.is_bf16()) cast(x, copy);
    View::operator=(x.is_bf16() ? View(copy) : x.fp32());
  }
  AsFp32(const AsFp32&) = delete;

  ~AsFp32() {
    if constexpr (!std::is_const_v<Byte>) {
      if (original_.is_bf16()) cast(*this, original_);
    }
  }

 private:
  MatrixView<Byte> original_;
  std::vector<Real> copy_;
};

}  // namespace weft
