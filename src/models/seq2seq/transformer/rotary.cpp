// The table of rotary positions.
#include "models/seq2seq/transformer/rotary.h"

#include <bit>
#include <cmath>

namespace weft {

// An angle is rounded to fp32, as it is in the reference code of the pretrained models.
ConstMatrix RotaryTable::with_rows(Index positions) {
  const Index half = std::ssize(inverse_frequencies_), width = 2 * half;
  if (values_.size() < positions * width) {
    const auto rows = static_cast<Index>(std::bit_ceil(static_cast<size_t>(positions)));
    std::vector<Real> values(rows * width);
    for (Index position = 0; position < rows; ++position) {
      for (Index i = 0; i < half; ++i) {
        const float angle = static_cast<float>(position) * inverse_frequencies_[i];
        values[position * width + i] = factor_ * std::cos(angle);
        values[position * width + half + i] = factor_ * std::sin(angle);
      }
    }
    values_ = Buffer<Real>(values, "the rotary positions");
  }
  return {values_.span(), values_.size() / width, width, width};
}

}  // namespace weft
