// Room on the device for one activation or its gradient.
#pragma once

#include "compute/matrix.h"

namespace weft {

// It grows to the largest size asked for, and then forgets its values. Training begins with its largest
// batch, so only the first step takes memory.
template <class T>
class Room {
 public:
  DeviceSpan<T> operator()(Index size) {
    if (size > values_.size()) {
      values_ = {};
      values_ = Buffer<T>(size, "the activations of a batch");
      fill_zero(values_.span());  // which makes the memory count as used
    }
    return values_.span().part(0, size);
  }

 private:
  Buffer<T> values_;
};

class Scratch {
 public:
  Matrix operator()(Index rows, Index columns) {
    const Index stride = round_up(columns, 16);
    return {vector(rows * stride), rows, columns, stride};
  }

  Vector vector(Index size) { return values_(size); }

 private:
  Room<Real> values_;
};

}  // namespace weft
