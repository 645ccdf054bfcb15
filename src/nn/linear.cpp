// The forward and backward passes of linear layers.
#include "nn/linear.h"

#include "backend/fused.h"

namespace weft {

Matmul linear_backward(ConstAnyMatrix x, ConstAnyMatrix weight, ConstAnyMatrix dz, Matrix dx, Matrix dweight,
                       Vector dbias) {
  fork_stream([&] {
    const ConstAnyMatrix unpadded = dz.columns(0, dweight.rows());
    sum_rows(unpadded, dbias);
    matmul(transposed(unpadded), x, dweight, Precision::mixed);
  });
  return {dz, weight, dx, Precision::mixed};
}

// z = x W' and y = dropout(f(z + b)).
void Dense::forward(const ParameterValues& w, ConstAnyMatrix x, AnyMatrix y, Dropout dropout,
                    Precision precision, StepView state) const {
  const Matrix z = z_buffer_.in_place_of(y, DType::fp32).fp32();
  if (projection_->is_plain_matmul(w)) {
    matmul_and_activate({x, transposed(projection_->weight(w, x)), z, precision}, w.vector(bias_),
                        activation_, dropout, y);
  } else {
    projection_->forward(w, x, z, precision, state);
    activate(z, w.vector(bias_), activation_, dropout, y);
  }
}

// dz = dy f'(y);  dx = dz W;  dW = dz' x;  db = the sum of dz.
Matmul Dense::backward(const ParameterValues& w, ConstAnyMatrix x, ConstAnyMatrix y, Dropout dropout,
                       Matrix dy, Matrix dx, ParameterValues& d, const Matmul& to_dy) const {
  const AnyMatrix dz = dz_buffer_.in_place_of(dy, x.dtype());
  if (to_dy.c.rows() > 0) {
    matmul_and_activate_backward(y, to_dy, activation_, dropout, dz);
  } else {
    activate_backward(y, dy, activation_, dropout, dz);
  }
  if (projection_->is_exact())
    return linear_backward(x, projection_->weight(w, x), dz, dx, d[weight_], d.vector(bias_));
  projection_->backward(w, x, dz, dx, d, d.vector(bias_));
  return {};
}

}  // namespace weft
