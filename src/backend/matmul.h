// Matrix multiplication. The CPU uses weft's own kernel, not OpenBLAS, on every instruction set: libweft must
// neither load OpenBLAS nor start threads, and results must not depend on how the threads split a matmul.
#pragma once

#include "backend/matrix.h"

namespace weft {

struct Operand {
  Operand() = default;
  template <class T>
  Operand(MatrixView<T> matrix) : values(matrix) {}

  Index rows() const { return is_transposed ? values.columns() : values.rows(); }
  Index columns() const { return is_transposed ? values.rows() : values.columns(); }

  Operand rows(Index first, Index count) const { return part(!is_transposed, first, count); }
  Operand columns(Index first, Index count) const { return part(is_transposed, first, count); }

  Operand group(Index number, Index groups) const {
    return part(true, number * (values.rows() / groups), values.rows() / groups);
  }

  ConstAnyMatrix values;
  bool is_transposed = false;

 private:
  Operand part(bool of_stored_rows, Index first, Index count) const {
    Operand result = *this;
    result.values = of_stored_rows ? values.rows(first, count) : values.columns(first, count);
    return result;
  }
};

inline Operand transposed(Operand operand) {
  operand.is_transposed = !operand.is_transposed;
  return operand;
}

// Whether fp32 operands may be rounded, to TF32 or bf16, as in training. Scoring must not. Sums are fp32.
enum class Precision { fp32, mixed };

enum class Write { overwrite, accumulate };

// c = a b, or c += a b. The operands have one type, and c is fp32 or of that type. Unless a is transposed, a
// bf16 b must have been written by cast, as a weight is: the GPU reads it before earlier kernels have ended.
void matmul(Operand a, Operand b, AnyMatrix c, Precision precision, Write write = Write::overwrite);

inline void check_dtypes(Operand a, Operand b, ConstAnyMatrix c) {
  if (a.values.dtype() != b.values.dtype() || (c.is_bf16() && !a.values.is_bf16())) throw_wrong_dtype();
}

// The arguments of a matmul, to be run later. One with no rows does nothing.
struct Matmul {
  Operand a, b;
  Matrix c;
  Precision precision = Precision::fp32;
  Write write = Write::overwrite;
};

inline void matmul(const Matmul& p) {
  if (p.c.rows() > 0) matmul(p.a, p.b, p.c, p.precision, p.write);
}

// The stored rows of each matrix are split into this many equal groups, and group i of c is group i of a
// times group i of b.
void batched_matmul(Index groups, Operand a, Operand b, Matrix c, Precision precision,
                    Write write = Write::overwrite);

}  // namespace weft
