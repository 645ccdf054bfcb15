// The value of --memory.
#pragma once

#include "base/types.h"

namespace weft {

// Stands for a number of bytes. The default depends on the threads, so it is worked out only when it is used.
class MemoryAllowance {
 public:
  MemoryAllowance(Index bytes = 0) : given_(bytes) {}
  operator Index() const { return given_ > 0 ? given_ : by_default(); }

 private:
  static Index by_default();

  Index given_;
};

}  // namespace weft
