// A weight for inference, converted once into the type and the layout that the device multiplies fastest.
#pragma once

#include <functional>

#include "backend/matmul.h"

namespace weft {

// The type in which a network multiplies at inference. Only float32 is exact. int8 has a scale for each row
// of a weight, and quantises the activations as it goes. A GPU computes int8 as bfloat16.
enum class ComputeType { float32, bfloat16, int8 };

// The type that the inputs of such a matmul should have. On the CPU it is always fp32.
DType activation_dtype(ComputeType type);

// W is [outputs, inputs]. It never changes, so any number of threads may use it.
class PackedWeight {
 public:
  // What `first_output` must be a multiple of.
  static constexpr Index output_alignment = 64;

  // Writes one row of W to host memory. Several threads may call it at once.
  using ReadRow = std::function<void(Index row, Real* values)>;

  PackedWeight(Index outputs, Index inputs, ComputeType type, const ReadRow& read_row);
  PackedWeight(ConstMatrix weight, ComputeType type);

  // The device memory that one takes.
  static Index bytes(Index outputs, Index inputs, ComputeType type);

  Index outputs() const { return outputs_; }
  Index inputs() const { return inputs_; }

  // y = x W', or y += that, with as many rows of W from `first_output` on as y has columns. x has the
  // activation_dtype, and y has that or fp32. A row of y depends on no other row of x.
  void multiply(ConstAnyMatrix x, AnyMatrix y, Write write = Write::overwrite, Index first_output = 0) const;

 private:
  Index outputs_, inputs_;
  ComputeType type_;
  Buffer<std::byte> values_;  // in the backend's own layout
};

}  // namespace weft
