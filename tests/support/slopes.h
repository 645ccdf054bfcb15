// Holds the gradients of a network to finite differences. It is for the build with Real = double.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "backend/random.h"
#include "nn/parameters.h"

namespace weft {

// `train` sets the gradients and returns the loss. Its masks and noise must stay the same from call to call.
// Of a tensor with over `most` values, only that many random ones are tried.
inline void check_slopes(const Layout& layout, ParameterValues& weights,
                         const std::function<double(ParameterValues&)>& train, Index most = 1 << 20) {
  ParameterValues gradients(layout, "a test");
  const auto loss_with = [&](Index at, Real weight) {
    upload(std::span(&weight, 1), weights.all().part(at, 1));
    return train(gradients);
  };

  upload(std::vector<Real>(layout.size(), NAN), gradients.all());  // a step must set them all
  train(gradients);
  const std::vector<Real> values = download(weights.all()), found = download(gradients.all());
  for (const Layout::Entry& entry : layout.entries()) {
    double largest = 0;
    for (Index i = 0; i < std::min(most, entry.place.size()); ++i) {
      const Index at =
          entry.place.offset + static_cast<Index>(permute(i, entry.place.size(), entry.place.offset));
      constexpr double step = 1e-6;
      const double slope = (loss_with(at, values[at] + step) - loss_with(at, values[at] - step)) / (2 * step);
      upload(std::span(&values[at], 1), weights.all().part(at, 1));
      ASSERT_NEAR(found[at], slope, 1e-6 * (1 + std::abs(slope)))
          << entry.name << " " << at - entry.place.offset;
      largest = std::max(largest, std::abs(slope));
    }
    EXPECT_GT(largest, 1e-5) << entry.name << " has no say in the loss";
  }
}

}  // namespace weft
