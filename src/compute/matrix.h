// A view of a row-major matrix on the device, and the operations that only move or set its values.
#pragma once

#include <cstdint>
#include <vector>

#include "compute/buffer.h"

namespace weft {

// The upper half of a float.
struct Bfloat {
  std::uint16_t bits;
};

// In training on a card, a matrix may have a twin: the same values rounded to Bfloat, in the same layout.
// Fast products, sum_rows and attention read the twin in its place. gather_rows, activate, activate_backward,
// attend and the jobs of units.h write both. After any other writer, the twin is stale until update_twin.
template <class T>
class MatrixView {
 public:
  MatrixView() = default;
  WEFT_FORMULA MatrixView(DeviceSpan<T> values, Index rows, Index columns, Index stride)
      : data_(values.raw()), rows_(rows), columns_(columns), stride_(stride) {}
  template <class Mutable, class = std::enable_if_t<std::is_same_v<const Mutable, T>>>
  WEFT_FORMULA MatrixView(MatrixView<Mutable> other)
      : data_(other.raw()),
        twin_(other.twin_),
        rows_(other.rows()),
        columns_(other.columns()),
        stride_(other.stride()) {}

  WEFT_FORMULA Index rows() const { return rows_; }
  WEFT_FORMULA Index columns() const { return columns_; }
  WEFT_FORMULA Index stride() const { return stride_; }

  WEFT_FORMULA MatrixView rows(Index first, Index count) const {
    return part(first * stride_, count, columns_);
  }

  WEFT_FORMULA MatrixView columns(Index first, Index count) const { return part(first, rows_, count); }

  WEFT_FORMULA bool has_twin() const { return twin_ != nullptr; }

  // The room for a twin goes on to whole eights of rows, and starts as zeros.
  Index twin_size() const { return round_up(rows_, 8) * stride_; }
  MatrixView without_twin() const { return with_twin({}); }
  MatrixView with_twin(DeviceSpan<Bfloat> room) const {
    MatrixView both = *this;
    both.twin_ = room.raw();
    return both;
  }

  // All the values, of a matrix that has no gaps.
  WEFT_FORMULA DeviceSpan<T> span() const { return {data_, rows_ * stride_}; }

  // For the back ends alone.
  WEFT_FORMULA T* raw(Index row = 0) const { return data_ + row * stride_; }
  WEFT_FORMULA Bfloat* raw_twin(Index row = 0) const { return twin_ + row * stride_; }

 private:
  template <class>
  friend class MatrixView;

  WEFT_FORMULA MatrixView part(Index offset, Index rows, Index columns) const {
    MatrixView view({data_ + offset, 0}, rows, columns, stride_);
    if (has_twin()) view.twin_ = twin_ + offset;
    return view;
  }

  T* data_ = nullptr;
  Bfloat* twin_ = nullptr;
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

// Whether this device gains from twins. On any other, no matrix may have one.
bool device_uses_twins();

// Rounds the values of each matrix into its twin, if it has one.
void update_twins(std::span<const ConstMatrix> matrices);
inline void update_twin(ConstMatrix values) { update_twins({&values, 1}); }

// Row by row, with no gaps.
std::vector<Real> download(ConstMatrix values);

}  // namespace weft
