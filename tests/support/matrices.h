// Matrices that lie on the device and, in double, on the host, for holding operations to plain references.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "compute/matrix.h"
#include "compute/random.h"
#include "support/backend.h"

namespace weft {

class OnDevice : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_DEVICE(); }
};

// The host's values are the reference: a test changes them by hand, lets an operation change the device's,
// and asks whether the two still agree. Rows have a gap after them, which must stay as it is.
class TestMatrix {
 public:
  // Uniform in +-range, and different each time.
  TestMatrix(Index rows, Index columns, float range = 1, Index gap = 3)
      : rows_(rows), columns_(columns), stride_(columns + gap), host_(rows * stride_) {
    static std::uint64_t key = 0;
    ++key;
    for (size_t i = 0; i < host_.size(); ++i) host_[i] = uniform(random_bits(key, i), range);
    send();
  }

  double& operator()(Index row, Index column) { return host_[row * stride_ + column]; }
  double& operator[](Index column) { return host_[column]; }
  Matrix matrix() { return {device_.span(), rows_, columns_, stride_}; }
  Vector vector() { return device_.span().part(0, columns_); }

  // Makes the device's values the host's.
  void send() { device_ = Buffer<Real>(std::vector<Real>(host_.begin(), host_.end()), "a test"); }

  testing::AssertionResult agrees(double tolerance) const {
    const std::vector<Real> found = download(device_.span());
    for (Index i = 0; i < std::ssize(host_); ++i) {
      if (!(std::abs(found[i] - host_[i]) <= tolerance)) {
        return testing::AssertionFailure() << found[i] << " is not " << host_[i] << " at (" << i / stride_
                                           << ", " << i % stride_ << ") of " << rows_ << " x " << columns_;
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  Index rows_, columns_, stride_;
  std::vector<double> host_;
  Buffer<Real> device_;
};

template <class T>
Buffer<T> on_device(const std::vector<T>& values) {
  return {values, "a test"};
}

}  // namespace weft
