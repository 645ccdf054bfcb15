// What the host asks about twins, and the one product that makes a twin alone.
#pragma once

#include "compute/product.h"

namespace weft {

// Whether the matrix has a twin whose rows all start on 16 bytes, as the fast kernels need.
inline bool has_aligned_twin(ConstMatrix x) {
  return x.has_twin() && x.stride() % 8 == 0 && reinterpret_cast<std::uintptr_t>(x.raw_twin()) % 16 == 0;
}

inline bool reads_twins(Operand a, Operand b, Precision precision) {
  return precision == Precision::fast && has_aligned_twin(a.values) && has_aligned_twin(b.values);
}

// Sets the twin of c, and not its values, to the product of the twins of a and b.
void product_of_twins(Operand a, Operand b, Matrix c);

// Each does the product if it has the shape for it, and tells whether it did: that of a recurrent step, and
// that of a few rows of a weight's gradient.
bool try_small_product(const MatrixProduct& p);
bool try_thin_product(const MatrixProduct& p);

}  // namespace weft
