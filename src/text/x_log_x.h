// The function f(x) = x ln x of a count, which every likelihood of counts is a sum of.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "base/types.h"

namespace weft {

class XLogX {
 public:
  XLogX() : table_(table_size) {
    for (Index x = 1; x < table_size; ++x) table_[x] = compute(x);
  }

  double operator()(Index x) const { return x < table_size ? table_[x] : compute(x); }

  // d(x, n) = f(x + n) - f(x)
  double rise(Index x, Index n) const {
    if (x + n < table_size) [[likely]]
      return table_[x + n] - table_[x];
    return compute(x + n) - (*this)(x);
  }

  // Adds d(x, n) to the sum for each x, none of which is above `highest`. That bound spares the usual
  // loop its branch, so that the compiler can fill its vectors.
  void add_rises(const std::uint32_t* xs, Index highest, Index n, std::span<float> sums) const {
    if (highest + n >= table_size) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<float>(rise(xs[i], n));
      return;
    }
    const double *const before = table_.data(), *const after = before + n;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += static_cast<float>(after[xs[i]] - before[xs[i]]);
  }

 private:
  static constexpr Index table_size = 1 << 16;

  static double compute(Index x) { return static_cast<double>(x) * std::log(static_cast<double>(x)); }

  std::vector<double> table_;
};

}  // namespace weft
