// The cosines and sines of rotary positions, as rotate() takes them.
#pragma once

#include <vector>

#include "nn/scratch.h"

namespace weft {

class RotaryTable {
 public:
  // A head has twice as many values as there are frequencies. The factor scales the whole table.
  explicit RotaryTable(std::vector<float> inverse_frequencies, float factor = 1)
      : inverse_frequencies_(std::move(inverse_frequencies)), factor_(factor) {}

  // A row for at least so many positions. Valid until a call asks for more than it has.
  ConstMatrix with_rows(Index positions);

 private:
  std::vector<float> inverse_frequencies_;
  float factor_;
  Buffer<Real> values_;
};

}  // namespace weft
