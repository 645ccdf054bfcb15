// A view of a row-major matrix on the device, and the operations that only move or set its values.
#pragma once

#include <cstdint>
#include <vector>

#include "compute/buffer.h"

namespace weft {

template <class T>
class MatrixView {
 public:
  MatrixView() = default;
  WEFT_FORMULA MatrixView(DeviceSpan<T> values, Index rows, Index columns, Index stride)
      : data_(values.raw()), rows_(rows), columns_(columns), stride_(stride) {}
  template <class Mutable, class = std::enable_if_t<std::is_same_v<const Mutable, T>>>
  WEFT_FORMULA MatrixView(MatrixView<Mutable> other)
      : data_(other.raw()), rows_(other.rows()), columns_(other.columns()), stride_(other.stride()) {}

  WEFT_FORMULA Index rows() const { return rows_; }
  WEFT_FORMULA Index columns() const { return columns_; }
  WEFT_FORMULA Index stride() const { return stride_; }

  WEFT_FORMULA MatrixView rows(Index first, Index count) const {
    return {{raw(first), 0}, count, columns_, stride_};
  }

  WEFT_FORMULA MatrixView columns(Index first, Index count) const {
    return {{data_ + first, 0}, rows_, count, stride_};
  }

  // All the values, of a matrix that has no gaps.
  WEFT_FORMULA DeviceSpan<T> span() const { return {data_, rows_ * stride_}; }

  // For the back ends alone.
  WEFT_FORMULA T* raw(Index row = 0) const { return data_ + row * stride_; }

 private:
  T* data_ = nullptr;
  Index rows_ = 0, columns_ = 0, stride_ = 0;
};

using Matrix = MatrixView<Real>;
using ConstMatrix = MatrixView<const Real>;
using Vector = DeviceSpan<Real>;
using ConstVector = DeviceSpan<const Real>;

// A vector as a matrix of one column.
template <class T>
MatrixView<T> as_column(DeviceSpan<T> values) {
  return {values, values.size(), 1, 1};
}

// Element (r, c) becomes uniform(random_bits(key, r * columns + c), range).
void fill_uniform(Matrix values, float range, std::uint64_t key);

// Row by row, with no gaps.
std::vector<Real> download(ConstMatrix values);

}  // namespace weft
