// Room on the device for one activation or its gradient.
#pragma once

#include "compute/matrix.h"

namespace weft {

// It grows to the largest size asked for. Training asks for the same sizes in every step, so only the first
// takes memory.
class Scratch {
 public:
  Matrix operator()(Index rows, Index columns) {
    const Index stride = round_up(columns, 16);
    return {vector(rows * stride), rows, columns, stride};
  }

  Vector vector(Index size) {
    if (size > values_.size()) {
      values_ = {};
      values_ = Buffer<Real>(size, "the activations of a batch");
      fill_zero(values_.span());  // which makes the memory count as used
    }
    return values_.span().part(0, size);
  }

 private:
  Buffer<Real> values_;
};

}  // namespace weft
