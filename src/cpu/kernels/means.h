// Means of rows of a word-vector table, and the way back from a mean's change to its rows.
#pragma once

#include "compute/skipgram.h"
#include "cpu/kernels/lanes.h"

namespace weft {
namespace {

constexpr int floats_per_line = skipgram_row_multiple;

// Calls body(column, vectors) on stretches of a padded row that fit in registers, the widest first.
template <int floats = 4 * floats_per_line, class Body>
WEFT_FORMULA void for_each_band(Index columns, const Body& body, Index column = 0) {
  for (; column + floats <= columns; column += floats)
    body(column, std::integral_constant<int, floats / lane_count>());
  if constexpr (floats > floats_per_line) for_each_band<floats_per_line>(columns, body, column);
}

template <class Weight>
WEFT_FORMULA void average(Matrix table, DeviceSpan<const Id> rows, DeviceSpan<const Id> next, float* mean,
                          const Weight& weight_of) {
  for_each_band(table.stride(), [&](Index column, auto vectors) {
    const auto prefetch = [&](Index i) {
      for (int at = 0; at < vectors * lane_count; at += floats_per_line)
        __builtin_prefetch(table.raw(next.raw()[i]) + column + at, 1);
    };
    Lanes total[vectors] = {};
    float total_weight = 0;
    for (Index i = 0; i < rows.size(); ++i) {
      if (i < next.size()) prefetch(i);
      const Id row = rows.raw()[i];
      const float weight = weight_of(row);
      for (int v = 0; v < vectors; ++v) total[v] += weight * load(table.raw(row) + column + v * lane_count);
      total_weight += weight;
    }
    for (Index i = rows.size(); i < next.size(); ++i) prefetch(i);
    for (int v = 0; v < vectors; ++v) store(total[v] * (1 / total_weight), mean + column + v * lane_count);
  });
}

inline void average_rows(Matrix table, DeviceSpan<const Id> rows, DeviceSpan<const Id> next, float* mean) {
  average(table, rows, next, mean, [](Id) { return 1.0F; });
}

inline void spread_change(const float* before, const float* after, Matrix table, DeviceSpan<const Id> rows) {
  for_each_band(table.stride(), [&](Index column, auto vectors) {
    Lanes change[vectors];
    for (int v = 0; v < vectors; ++v)
      change[v] = load(after + column + v * lane_count) - load(before + column + v * lane_count);
    for (Index i = 0; i < rows.size(); ++i) {
      float* const band = table.raw(rows.raw()[i]) + column;
      for (int v = 0; v < vectors; ++v) store(load(band + v * lane_count) + change[v], band + v * lane_count);
    }
  });
}

}  // namespace
}  // namespace weft
