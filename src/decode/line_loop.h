// Parallel loops over the lines of a batch. Beside a GPU, the host's work on each line is most of the time.
#pragma once

#include <algorithm>
#include <vector>

#include "base/threads.h"

namespace weft {

constexpr size_t lines_per_task = 32;

inline size_t line_tasks(size_t lines) { return (lines + lines_per_task - 1) / lines_per_task; }

// Calls body(task, first line, end, worker). In each loop over a batch, a thread gets mostly the same lines,
// which are in its cache and its malloc arena.
template <class Body>
void for_each_line_task(size_t lines, const Body& body) {
  parallel_for_affine(static_cast<Index>(line_tasks(lines)), [&](size_t task, int worker) {
    body(task, task * lines_per_task, std::min(lines, (task + 1) * lines_per_task), worker);
  });
}

template <class Body>
void for_each_line(size_t lines, const Body& body) {
  for_each_line_task(lines, [&](size_t, size_t first, size_t end, int) {
    for (size_t line = first; line < end; ++line) body(line);
  });
}

template <class Line>
void clear_in_parallel(std::vector<Line>& lines) {
  for_each_line(lines.size(), [&](size_t i) { lines[i] = Line(); });
  lines.clear();
}

}  // namespace weft
