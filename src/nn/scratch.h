// Room on the device for one activation or its gradient.
#pragma once

#include "compute/product.h"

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

// Room for the twin of one matrix.
class Twin {
 public:
  // Returns the matrix with a twin that is not yet set, if products of this precision gain from one.
  template <class T>
  MatrixView<T> add_to(MatrixView<T> values, Precision precision) {
    const bool gains = precision == Precision::fast && values.columns() % 8 == 0 && device_uses_twins();
    return gains ? values.with_twin(room_(values.twin_size())) : values;
  }

  // The same, and sets it. Weights change, so each step of training does this anew.
  ConstMatrix of(ConstMatrix values, Precision precision) {
    const ConstMatrix both = add_to(values, precision);
    update_twin(both);
    return both;
  }

 private:
  Room<Bfloat> room_;
};

class Scratch {
 public:
  Matrix operator()(Index rows, Index columns) {
    const Index stride = round_up(columns, 16);
    return {vector(rows * stride), rows, columns, stride};
  }

  // For what products of this precision will read. See MatrixView for who keeps its twin fresh.
  Matrix operator()(Index rows, Index columns, Precision precision) {
    return twin_.add_to((*this)(rows, columns), precision);
  }

  Vector vector(Index size) { return values_(size); }

 private:
  Room<Real> values_;
  Twin twin_;
};

}  // namespace weft
