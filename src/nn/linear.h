// The product z = x W' inside every layer, forward and backward. What follows it adds the bias.
#pragma once

#include "compute/pointwise.h"
#include "compute/product.h"

namespace weft {

// The rest of a backward pass. A layer calls it as soon as its input's gradient is there, and works out its
// own gradients side by side with it: that fills the gaps which the small operations leave on a card.
using GoOn = std::function<void()>;

// Returns z.
inline Matrix linear(ConstMatrix x, ConstMatrix weight, Matrix z, Precision precision) {
  product(x, transposed(weight), z, precision);
  return z;
}

// Sets dx = dz W, dW = dz' x and, unless it is empty, db = the sum of dz's rows.
inline void linear_backward(ConstMatrix x, ConstMatrix weight, ConstMatrix dz, Matrix dx, Matrix dweight,
                            Vector dbias, const GoOn& go_on) {
  side_by_side(
      [&] {
        product(dz, weight, dx, Precision::fast);
        go_on();
      },
      [&] {
        if (dbias.size() > 0) sum_rows(dz, dbias);
        product(transposed(dz), x, dweight, Precision::fast);
      });
}

}  // namespace weft
