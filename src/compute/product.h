// Matrix products.
#pragma once

#include "compute/matrix.h"

namespace weft {

struct Operand {
  Operand() = default;
  Operand(ConstMatrix matrix) : values(matrix) {}
  Operand(Matrix matrix) : values(matrix) {}

  Index rows() const { return is_transposed ? values.columns() : values.rows(); }
  Index columns() const { return is_transposed ? values.rows() : values.columns(); }

  Operand rows(Index first, Index count) const { return part(!is_transposed, first, count); }
  Operand columns(Index first, Index count) const { return part(is_transposed, first, count); }

  Operand group(Index number, Index groups) const {
    return part(true, number * (values.rows() / groups), values.rows() / groups);
  }

  ConstMatrix values;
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

// Training may round the operands to TF32, or read their twins if both have one. Scoring must not.
enum class Precision { exact, fast };

enum class Write { set, add };

// c = a b, or c += a b. Unless a is transposed, a twin of b must come from update_twin, as a weight's does.
void product(Operand a, Operand b, Matrix c, Precision precision, Write write = Write::set);

// The same, for handing on. With no rows there is nothing to do.
struct MatrixProduct {
  Operand a, b;
  Matrix c;
  Precision precision = Precision::exact;
  Write write = Write::set;
};

inline void product(const MatrixProduct& p) {
  if (p.c.rows() > 0) product(p.a, p.b, p.c, p.precision, p.write);
}

// Many small products at once: the stored rows of each matrix are cut into this many equal groups, and group
// i of c is the product of group i of a and group i of b.
void product_in_groups(Index groups, Operand a, Operand b, Matrix c, Precision precision,
                       Write write = Write::set);

}  // namespace weft
