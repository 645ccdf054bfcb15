// Products of few rows, such as a step of an LSTM, for which cuBLAS takes two launches and most of the time.
#pragma once

#include "compute/product.h"

namespace weft {

// Does the product and returns true, if it is of that kind.
bool try_flat_product(const MatrixProduct& job);

}  // namespace weft
