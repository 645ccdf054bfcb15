// The scores z = h W' that go into a softmax, forward and backward. The softmax itself adds the bias.
#pragma once

#include "compute/pointwise.h"
#include "compute/product.h"
#include "nn/scratch.h"

namespace weft {

inline Matrix logits(ConstMatrix h, ConstMatrix weight, Scratch& room, Precision precision) {
  const Matrix z = room(h.rows(), weight.rows());
  product(h, transposed(weight), z, precision);
  return z;
}

// Sets dh = dz W, dW = dz' h and db = the sum of dz's rows.
inline void logits_backward(ConstMatrix h, ConstMatrix weight, ConstMatrix dz, Matrix dh, Matrix dweight,
                            Vector dbias) {
  const auto find_own_gradients = [&] {
    side_by_side([&] { product(transposed(dz), h, dweight, Precision::fast); }, [&] { sum_rows(dz, dbias); });
  };
  side_by_side([&] { product(dz, weight, dh, Precision::fast); }, find_own_gradients);
}

}  // namespace weft
