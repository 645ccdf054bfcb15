// The elementwise SIMD kernels: activations, dropout, the ops of backend/elementwise.h, and the optimizer.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace weft {
namespace {

// Calls body(row, first column, columns, dropout factors) for short runs that cover the block.
template <class Body>
WEFT_FORMULA void for_each_run(Block block, Dropout dropout, const Body& body) {
  constexpr int run = 64;
  alignas(vector_bytes) Real factors[Dropout::band * run];
  for (Real& factor : factors) factor = 1;
  const std::uint64_t key = dropout.is_on() ? dropout.key() : 0;
  for (Index band = block.first_row; band < block.end_row; band += Dropout::band) {
    for (Index first = block.first_column; first < block.end_column; first += run) {
      const Index count = at_most(run, block.end_column - first);
      if (dropout.is_on()) {
        for (int i = 0; i < run; ++i) dropout.draw(key, band, first + i, factors + i, run);
      }
      for (Index row = band; row < band + Dropout::band && row < block.end_row; ++row)
        body(row, first, count, factors + (row - band) * run);
    }
  }
}

inline void activate_block(Matrix y, ConstVector bias, Activation f, Dropout dropout, Block block) {
  for_each_run(block, dropout, [&](Index row, Index first, Index count, const Real* factors) {
    Real* const values = y.raw(row) + first;
    for_each_vector(count, [&](auto part) {
      Lanes x = part.get(values);
      if (bias.size() > 0) x += part.get(bias.raw() + first);
      part.set(values, activation(f, x) * part.get(factors));
    });
  });
}

inline void activate_block_backward(ConstMatrix y, Matrix dy, Activation f, Dropout dropout,
                                    Real keep_probability, Block block) {
  for_each_run(block, dropout, [&](Index row, Index first, Index count, const Real* factors) {
    Real* const gradients = dy.raw(row) + first;
    for_each_vector(count, [&](auto part) {
      part.set(gradients, part.get(gradients) * part.get(factors) *
                              derivative(f, part.get(y.raw(row) + first), keep_probability));
    });
  });
}

// Adds a few rows at a time in a register, in their order.
inline void sum_block_rows(ConstMatrix x, Real* sums) {
  constexpr Index at_once = 8;
  Index first = 0;
  do {
    const Index end = at_most(x.rows(), first + at_once);
    for_each_vector(x.columns(), [&](auto part) {
      Lanes total = first > 0 ? part.get(sums) : Real{0};
      for (Index row = first; row < end; ++row) total += part.get(x.raw(row));
      part.set(sums, total);
    });
    first = end;
  } while (first < x.rows());
}

// Reads all the rows side by side, so that their cache misses overlap.
inline void activate_row_sum(ConstMatrix table, Ids ids, ConstVector bias, Activation f, Real* y) {
  const auto sum_vectors = [&](auto vectors, auto part) {
    Lanes totals[vectors];
    for (int v = 0; v < vectors; ++v) totals[v] = part.get(bias.raw() + v * lane_count);
    for (Index i = 0; i < ids.size(); ++i) {
      for (int v = 0; v < vectors; ++v) totals[v] += part.get(table.raw(ids.raw()[i]) + v * lane_count);
    }
    for (int v = 0; v < vectors; ++v) part.set(y + v * lane_count, activation(f, totals[v]));
  };
  constexpr std::integral_constant<int, 4> four;
  Index at = 0;
  for (; at + four * lane_count <= table.columns(); at += four * lane_count)
    sum_vectors(four, RowVector<true>{at, lane_count});
  for_each_vector(table.columns() - at, [&](auto part) {
    part.at += at;
    sum_vectors(std::integral_constant<int, 1>(), part);
  });
}

template <class Part>
struct Accessor {
  Index row, width;
  Part part;

  template <class T>
  WEFT_FORMULA Lanes get(MatrixView<T> x, int block = 0) const {
    return part.get(x.template raw_as<Real>(row) + block * width);
  }
  WEFT_FORMULA Lanes get(ConstVector x, int block = 0) const { return part.get(x.raw() + block * width); }
  WEFT_FORMULA void set(AnyMatrix x, Lanes value, int block = 0) const {
    part.set(x.raw_as<Real>(row) + block * width, value);
  }
};

template <class Op>
void run_elementwise(const void* untyped, Index first_row, Index end_row) {
  const Op op = *static_cast<const Op*>(untyped);  // a copy, which no store can alias
  const Index width = op.extent().columns();
  for (Index row = first_row; row < end_row; ++row)
    for_each_vector(width, [&](auto part) { op(Accessor<decltype(part)>{row, width, part}); });
}

template <class... Ops>
constexpr Kernels::ElementwiseKernels elementwise_kernels(const std::variant<Ops...>*) {
  return {run_elementwise<Ops>...};
}

inline void draw_mask_row(Dropout dropout, Id id, Real* row, Index count) {
  const std::uint64_t key = dropout.key();
  alignas(vector_bytes) Real factors[MaskRun::columns];
  for (Index first = 0; first < count; first += MaskRun::columns) {
    for (int i = 0; i < MaskRun::draws; ++i)
      MaskRun::draw(dropout, key, id, first / MaskRun::columns, i, factors + i, MaskRun::draws);
    for_each_vector(at_most(MaskRun::columns, count - first),
                    [&](auto part) { part.set(row + first, part.get(factors)); });
  }
}

inline bool update_slice(const Update& op, ParameterSlice slice, UpdateFactors factors,
                         Real gradient_factor) {
  constexpr Index ahead = 256;  // the hardware stops prefetching at the end of each page
  const Update update = op;     // a copy, which the stores below cannot alias
  Lanes zeros = Real{0};        // unless a weight is not finite
  for_each_vector(slice.size, [&](auto part) {
    part.at += slice.begin;
    __builtin_prefetch(update.gradients.raw() + part.at + ahead);
    __builtin_prefetch(update.weights.raw() + part.at + ahead, 1);
    Lanes direction = part.get(update.gradients.raw()) * gradient_factor;
    if (update.is_adam()) {
      __builtin_prefetch(update.first_moments.raw() + part.at + ahead, 1);
      __builtin_prefetch(update.second_moments.raw() + part.at + ahead, 1);
      Lanes first = part.get(update.first_moments.raw()), second = part.get(update.second_moments.raw());
      direction = adam_direction(direction, first, second, factors);
      part.set(update.first_moments.raw(), first);
      part.set(update.second_moments.raw(), second);
    }
    const Lanes weight = descend(part.get(update.weights.raw()), direction, factors.step_size, slice.decay);
    part.set(update.weights.raw(), weight);
    zeros += weight * Real{0};
  });
  return sum(zeros) == 0;
}

}  // namespace
}  // namespace weft
