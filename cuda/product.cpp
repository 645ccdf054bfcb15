// Matrix products on cuBLAS. This is the only file that needs it, so a tool without networks never loads it.
#include "compute/product.h"

#include <cublas_v2.h>

#include <vector>

#include "base/error.h"
#include "check.h"
#include "streams.h"
#include "twins.h"

namespace weft {
namespace {

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error("the card failed in a matrix product: {}; see with nvidia-smi whether it has memory left",
              cublasGetStatusString(status));
}

// Each stream has a handle with a workspace of its own, which lasts as long as the process.
cublasHandle_t handle() {
  static std::vector<cublasHandle_t> handles;
  handles.resize(std::max<size_t>(handles.size(), stream_number() + 1));
  cublasHandle_t& own = handles[stream_number()];
  if (own == nullptr) {
    const Index workspace_bytes = (card_attribute(cudaDevAttrComputeCapabilityMajor) >= 9 ? 32 : 4) << 20;
    check(cublasCreate(&own));
    check(cublasSetStream(own, stream()));
    check(cublasSetWorkspace(own, device_allocate(workspace_bytes, "cuBLAS"), workspace_bytes));
  }
  return own;
}

cublasOperation_t side(Operand x) { return x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }
int narrow(Index size) { return static_cast<int>(size); }

cublasComputeType_t arithmetic(Precision precision) {
  return precision == Precision::fast ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_PEDANTIC;
}

// Either the values of a matrix or its twin.
struct Numbers {
  Numbers(ConstMatrix x, bool of_twin)
      : address(of_twin ? static_cast<void*>(x.raw_twin()) : const_cast<float*>(x.raw())),
        type(of_twin ? CUDA_R_16BF : CUDA_R_32F),
        stride(narrow(x.stride())) {}

  void* address;
  cudaDataType type;
  int stride;
};

// cuBLAS is column-major, and sees the transpose of each matrix: so ask it for c' = b' a'.
void multiply(Operand a, Operand b, Matrix c, Precision precision, Write write, bool sets_twin = false) {
  const bool of_twins = reads_twins(a, b, precision);
  const Numbers x(a.values, of_twins), y(b.values, of_twins), z(c, sets_twin);
  const float one = 1, kept = write == Write::add ? 1 : 0;
  check(cublasGemmEx(handle(), side(b), side(a), narrow(c.columns()), narrow(c.rows()), narrow(a.columns()),
                     &one, y.address, y.type, y.stride, x.address, x.type, x.stride, &kept, z.address, z.type,
                     z.stride, of_twins ? CUBLAS_COMPUTE_32F : arithmetic(precision), CUBLAS_GEMM_DEFAULT));
}

// Where to cut a long side so that its first part is a multiple of 16 bytes; 0 if there is no need.
Index cut_of(Index side, bool of_twins) {
  const Index rest = side % (of_twins ? 8 : 4);
  return side >= 4096 && rest != 0 ? side - rest : 0;
}

}  // namespace

void product_in_groups(Index groups, Operand a, Operand b, Matrix c, Precision precision, Write write) {
  const float one = 1, kept = write == Write::add ? 1 : 0;
  const auto leap = [&](ConstMatrix x) { return x.rows() / groups * x.stride(); };
  check(cublasGemmStridedBatchedEx(
      handle(), side(b), side(a), narrow(c.columns()), narrow(c.rows() / groups),
      narrow(a.group(0, groups).columns()), &one, b.values.raw(), CUDA_R_32F, narrow(b.values.stride()),
      leap(b.values), a.values.raw(), CUDA_R_32F, narrow(a.values.stride()), leap(a.values), &kept, c.raw(),
      CUDA_R_32F, narrow(c.stride()), leap(c), narrow(groups), arithmetic(precision), CUBLAS_GEMM_DEFAULT));
}

void product_of_twins(Operand a, Operand b, Matrix c) {
  multiply(a, b, c, Precision::fast, Write::set, /*sets_twin=*/true);
}

// The fast kernels want sides that are multiples of 16 bytes, which a vocabulary rarely is. So its last words
// get a small product of their own.
void product(Operand a, Operand b, Matrix c, Precision precision, Write write) {
  if (const MatrixProduct whole{a, b, c, precision, write};
      try_small_product(whole) || try_thin_product(whole))
    return;
  const bool of_twins = reads_twins(a, b, precision);
  if (const Index cut = cut_of(c.rows(), of_twins)) {
    product(a.rows(cut, c.rows() - cut), b, c.rows(cut, c.rows() - cut), precision, write);
    product(a.rows(0, cut), b, c.rows(0, cut), precision, write);
  } else if (const Index across = cut_of(c.columns(), of_twins)) {
    const Index rest = c.columns() - across;
    product(a, b.columns(0, across), c.columns(0, across), precision, write);
    product(a, b.columns(across, rest), c.columns(across, rest), precision, write);
  } else if (const Index deep = cut_of(a.columns(), of_twins)) {
    const Index rest = a.columns() - deep;
    product(a.columns(0, deep), b.rows(0, deep), c, precision, write);
    product(a.columns(deep, rest), b.rows(deep, rest), c, precision, Write::add);
  } else {
    multiply(a, b, c, precision, write);
  }
}

}  // namespace weft
