// A matrix product on the calling thread, for operations that share out their own work.
#pragma once

#include "compute/product.h"

namespace weft {

void product_on_this_thread(Operand a, Operand b, Matrix c, Write write);

}  // namespace weft
