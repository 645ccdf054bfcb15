// The packed kernels have no double build, so here a PackedWeight is a plain matrix.
#include "backend/packed_weight.h"

namespace weft {

PackedWeight::PackedWeight(Index outputs, Index inputs, ComputeType type, const ReadRow& read_row)
    : outputs_(outputs), inputs_(inputs), type_(type), values_(bytes(outputs, inputs, type), "the weights") {
  for (Index row = 0; row < outputs; ++row)
    read_row(row, reinterpret_cast<Real*>(values_.span().raw()) + row * inputs);
}

PackedWeight::PackedWeight(ConstMatrix weight, ComputeType type)
    : PackedWeight(weight.rows(), weight.columns(), type, [&](Index row, Real* values) {
        for (Index i = 0; i < weight.columns(); ++i) values[i] = weight.raw(row)[i];
      }) {}

DType activation_dtype(ComputeType) { return DType::fp32; }

Index PackedWeight::bytes(Index outputs, Index inputs, ComputeType) {
  return outputs * inputs * Index{sizeof(Real)};
}

void PackedWeight::multiply(ConstAnyMatrix x, AnyMatrix y, Write write, Index first_output) const {
  const ConstMatrix all({reinterpret_cast<const Real*>(values_.span().raw()), 0}, outputs_, inputs_, inputs_);
  matmul(x, transposed(all.rows(first_output, y.columns())), y, Precision::fp32, write);
}

}  // namespace weft
