// The function f(x) = x ln x of a count, which every likelihood of counts is a sum of.
#pragma once

#include <cmath>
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

 private:
  static constexpr Index table_size = 1 << 16;

  static double compute(Index x) { return static_cast<double>(x) * std::log(static_cast<double>(x)); }

  std::vector<double> table_;
};

}  // namespace weft
