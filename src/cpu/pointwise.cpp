// Bias, activation and dropout on the CPU. A column is summed by one thread, in order, so sums repeat.
#include "compute/pointwise.h"

#include "cpu/kernels.h"
#include "cpu/work.h"

namespace weft {
namespace {

Index columns_per_thread(Index columns) { return round_up(divide_up(columns, free_threads()), 64); }

}  // namespace

void activate(Matrix y, ConstVector bias, Activation f, Dropout dropout) {
  const auto kernel = kernels().activate;
  for_each_range(y.rows(), 2 * Dropout::band, [&](Index first, Index end) {
    kernel(y, bias, f, dropout, {first, end, 0, y.columns()});
  });
}

void activate_backward(ConstMatrix y, Matrix dy, Activation f, Dropout dropout, Vector dbias) {
  const auto kernel = kernels().activate_backward;
  for_each_range(y.columns(), columns_per_thread(y.columns()), [&](Index first, Index end) {
    kernel(y, dy, f, dropout, dbias, {0, y.rows(), first, end});
  });
}

void sum_rows(ConstMatrix x, Vector sums) {
  const auto kernel = kernels().sum_rows;
  for_each_range(x.columns(), columns_per_thread(x.columns()),
                 [&](Index first, Index end) { kernel(x.columns(first, end - first), sums.raw() + first); });
}

}  // namespace weft
