// A weight for inference on the GPU: row-major fp32 or bf16, for cuBLAS.
#include "backend/packed_weight.h"

#include <algorithm>

#include "backend/sparse_input_weight.h"
#include "base/threads.h"
#include "runtime.h"

namespace weft {
namespace {

// cuBLAS's fast kernels need rows that are aligned to 16 bytes.
Index stride_for(Index inputs) { return round_up(inputs, 8); }

AnyMatrix matrix_in(DeviceSpan<const std::byte> values, Index outputs, Index inputs, ComputeType type) {
  void* const address = const_cast<std::byte*>(values.raw());
  if (activation_dtype(type) == DType::bf16)
    return MatrixView<Bf16>({static_cast<Bf16*>(address), 0}, outputs, inputs, stride_for(inputs));
  return Matrix({static_cast<float*>(address), 0}, outputs, inputs, stride_for(inputs));
}

}  // namespace

// Before sm_80 there are no tensor cores for bf16.
DType activation_dtype(ComputeType type) {
  const bool rounds = type != ComputeType::float32 && gpu_attribute(cudaDevAttrComputeCapabilityMajor) >= 8;
  return rounds ? DType::bf16 : DType::fp32;
}

Index PackedWeight::bytes(Index outputs, Index inputs, ComputeType type) {
  return outputs * stride_for(inputs) * (activation_dtype(type) == DType::bf16 ? 2 : 4);
}

PackedWeight::PackedWeight(Index outputs, Index inputs, ComputeType type, const ReadRow& read_row)
    : outputs_(outputs), inputs_(inputs), type_(type), values_(bytes(outputs, inputs, type), "the weights") {
  constexpr Index values_at_once = 1 << 22;
  const Index block = std::min(outputs, divide_up(values_at_once, inputs));
  std::vector<float> on_host(block * inputs);
  Buffer<float> on_device(block * inputs, "the weights");
  for (Index first = 0; first < outputs; first += block) {
    const Index rows = std::min(block, outputs - first);
    parallel_for(rows, [&](Index row, int) { read_row(first + row, &on_host[row * inputs]); });
    upload(std::span(on_host).first(rows * inputs), on_device.span());
    cast(Matrix(on_device.span(), rows, inputs, inputs),
         matrix_in(values_.span(), outputs, inputs, type).rows(first, rows));
  }
}

PackedWeight::PackedWeight(ConstMatrix weight, ComputeType type)
    : outputs_(weight.rows()),
      inputs_(weight.columns()),
      type_(type),
      values_(bytes(outputs_, inputs_, type), "the weights") {
  cast(weight, matrix_in(values_.span(), outputs_, inputs_, type));
}

void PackedWeight::multiply(ConstAnyMatrix x, AnyMatrix y, Write write, Index first_output) const {
  if (y.rows() == 0) return;
  const AnyMatrix weight = matrix_in(values_.span(), outputs_, inputs_, type_);
  matmul(x, transposed(weight.rows(first_output, y.columns())), y, Precision::fp32, write);
}

std::unique_ptr<SparseInputWeight> pack_for_sparse_inputs(ConstMatrix, ComputeType) { return nullptr; }

}  // namespace weft
