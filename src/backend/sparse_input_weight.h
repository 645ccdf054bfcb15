// A weight for inference on inputs that are mostly zeros, as those after a ReLU are.
#pragma once

#include <memory>

#include "backend/packed_weight.h"

namespace weft {

// W is [outputs, inputs]. It never changes, so any number of threads may use it.
class SparseInputWeight {
 public:
  virtual ~SparseInputWeight() = default;

  // y = x W', with W rounded to bf16, and work only for the nonzeros of x. A row of y depends on no other row
  // of x.
  virtual void multiply(ConstMatrix x, Matrix y) const = 0;
};

// Null for float32, and wherever a PackedWeight of this type is about as fast.
std::unique_ptr<SparseInputWeight> pack_for_sparse_inputs(ConstMatrix weight, ComputeType type);

}  // namespace weft
