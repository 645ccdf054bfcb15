// Matrices that lie on the device and, in double, on the host, for holding operations to plain references.
#pragma once

#include <gtest/gtest.h>

#include <bit>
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
  Matrix matrix() { return Matrix(device_.span(), rows_, columns_, stride_).with_twin(twin_.span()); }
  Vector vector() { return device_.span().part(0, columns_); }

  // Makes the device's values the host's.
  void send() {
    device_ = Buffer<Real>(std::vector<Real>(host_.begin(), host_.end()), "a test");
    update_twin(matrix());
  }

  // Gives it a twin, if the device uses them, and values that a twin holds exactly.
  void add_twin() {
    for (double& value : host_)
      value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0xFFFF0000);
    if (device_uses_twins()) twin_ = Buffer<Bfloat>(std::vector<Bfloat>(matrix().twin_size()), "a test");
    send();
  }

  // Whether its twin, if it has one, is the device's values as closely as a Bfloat can be.
  testing::AssertionResult has_fresh_twin() const {
    const std::vector<Real> values = download(device_.span());
    const std::vector<Bfloat> twin = download(twin_.span());
    for (Index i = 0; i < std::ssize(values) && !twin.empty(); ++i) {
      const auto found = std::bit_cast<float>(std::uint32_t{twin[i].bits} << 16);
      if (i % stride_ < columns_ && !(std::abs(found - values[i]) <= std::abs(values[i]) / 256))
        return testing::AssertionFailure() << found << " is no twin of " << values[i] << " at " << i;
    }
    return testing::AssertionSuccess();
  }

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
  Buffer<Bfloat> twin_;
};

template <class T>
Buffer<T> on_device(const std::vector<T>& values) {
  return {values, "a test"};
}

}  // namespace weft
