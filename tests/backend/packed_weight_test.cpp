// Packed weights in each type, against sums in double.
#include "backend/packed_weight.h"

#include <cmath>

#include "backend/sparse_input_weight.h"
#include "base/machine.h"
#include "base/threads.h"
#include "nn/scratch.h"
#include "support/matrices.h"

namespace weft {
namespace {

class PackedWeights : public OnDevice {
 protected:
  ~PackedWeights() override { set_thread_count(usable_cores()); }

  static void for_each_type(const std::function<void(ComputeType)>& check) {
    for_each_packed_kernel_set([&] {
      for (const ComputeType type : {ComputeType::float32, ComputeType::bfloat16, ComputeType::int8}) {
        SCOPED_TRACE(static_cast<int>(type));
        check(type);
      }
    });
  }

  static std::vector<Real> product(ConstMatrix x, ConstMatrix w, ComputeType type) {
    Scratch in, out;
    const Matrix y = out(x.rows(), w.rows());
    PackedWeight(w, type).multiply(in.cast(x, activation_dtype(type)), y);
    return download(y);
  }

  // Over 6 standard deviations of the rounding errors, for factors that are uniform in +-1.
  static double tolerance(ComputeType type, Index inputs) {
    return std::sqrt(inputs) * (type == ComputeType::float32 ? 1e-5
                                : type == ComputeType::int8  ? 0.04
                                                             : 0.008);
  }
};

TEST_F(PackedWeights, MultiplyAtTheEdgesOfTilesAndBlocks) {
  const auto check = [](Index rows, Index outputs, Index inputs, Index first, Write write) {
    TestMatrix x(rows, inputs), w(first + outputs + rows % 2, inputs), y(rows, outputs);
    const std::vector<Real> before = download(y.matrix().span());
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < outputs; ++j) {
        if (write == Write::overwrite) y(i, j) = 0;
        for (Index k = 0; k < inputs; ++k) y(i, j) += x(i, k) * w(first + j, k);
      }
    }
    for_each_type([&](ComputeType type) {
      Scratch in;
      upload(before, y.matrix().span());
      PackedWeight(w.matrix(), type)
          .multiply(in.cast(x.matrix(), activation_dtype(type)), y.matrix(), write, first);
      EXPECT_TRUE(y.agrees(tolerance(type, inputs))) << inputs << " inputs";
    });
  };
  for (const Write write : {Write::overwrite, Write::accumulate}) {
    for (Index rows = 1; rows <= 13; ++rows) check(rows, 5 * rows - 4, 11 * rows - 10, 0, write);
    check(17, 33, 64, 2 * PackedWeight::output_alignment, write);
    check(49, 64, 65, 0, write);
    check(300, 3, 20, 0, write);                                // more than a block's rows
    check(3, 35, 3200, PackedWeight::output_alignment, write);  // and than its inputs
  }
}

// Rows go from all zeros to none, and the shapes are on either side of a vector, a panel and a task.
TEST_F(PackedWeights, SkipTheZerosOfSparseInputs) {
  const auto check = [](Index rows, Index outputs, Index inputs) {
    TestMatrix x(rows, inputs), w(outputs, inputs), y(rows, outputs);
    for (Index j = 0; j < outputs; j += 3) w(j, 0) = 0;
    for (Index i = 0; i < rows; ++i) {
      for (Index k = 0; k < inputs; ++k) x(i, k) *= (7 * k + i) % 4 < i % 5 ? 1 : 0;
      for (Index j = 0; j < outputs; ++j) {
        y(i, j) = 0;
        for (Index k = 0; k < inputs; ++k) y(i, j) += x(i, k) * w(j, k);
      }
    }
    x.send();
    w.send();
    const std::vector<Real> before = download(y.matrix().span());
    for_each_type([&](ComputeType type) {
      const auto weight = pack_for_sparse_inputs(w.matrix(), type);
      if (weight == nullptr) return;
      EXPECT_NE(type, ComputeType::float32);
      upload(before, y.matrix().span());
      weight->multiply(x.matrix(), y.matrix());
      EXPECT_TRUE(y.agrees(tolerance(ComputeType::bfloat16, inputs))) << inputs << " inputs";
    });
  };
  check(5, 1, 1);
  check(70, 33, 7);
  check(6, 128, 64);
  check(5, 290, 101);
}

TEST_F(PackedWeights, ReadRowsFromTheHost) {
  TestMatrix x(5, 70), w(130, 70);
  for_each_type([&](ComputeType type) {
    const PackedWeight weight(130, 70, type,
                              [&](Index row, Real* values) { std::copy_n(&w(row, 0), 70, values); });
    Scratch in, out;
    weight.multiply(in.cast(x.matrix(), activation_dtype(type)), out(5, 130));
    EXPECT_EQ(download(out(5, 130)), product(x.matrix(), w.matrix(), type));
  });
}

// One input is 100 times the others, and its weights are 0, as in pretrained models. With one scale for the
// row as it is, the others would have two or three levels, and an error of 40%.
TEST_F(PackedWeights, KeepSmallInputsBesideAnOutlier) {
  TestMatrix x(8, 576), w(64, 576);
  for (Index i = 0; i < 8; ++i) x(i, 70 * i) = 100;
  for (Index j = 0; j < 64; ++j) {
    for (Index i = 0; i < 8; ++i) w(j, 70 * i) = 0;
  }
  x.send();
  w.send();
  const std::vector<Real> exact = product(x.matrix(), w.matrix(), ComputeType::float32);
  for_each_type([&](ComputeType type) {
    EXPECT_LT(relative_error(product(x.matrix(), w.matrix(), type), exact), 0.12);
  });
}

// A single input rotates into a group that is all at the highest level, where 16-bit sums could saturate.
TEST_F(PackedWeights, DoNotSaturate) {
  TestMatrix x(128, 64, 0), w(64, 64, 0);
  for (Index i = 0; i < 64; ++i) x(i, i) = w(i, i) = 1, x(64 + i, i) = -1;
  x.send();
  w.send();
  const std::vector<Real> exact = download(x.matrix());
  for_each_type([&](ComputeType type) {
    EXPECT_LT(relative_error(product(x.matrix(), w.matrix(), type), exact), 0.01);
  });
}

TEST_F(PackedWeights, KeepZerosAndNansInTheirRows) {
  TestMatrix x(3, 40), w(2, 40);
  for (Index k = 0; k < 40; ++k) x(0, k) = w(1, k) = 0;
  x(1, 7) = NAN;
  x.send();
  w.send();
  for_each_type([&](ComputeType type) {
    const std::vector<Real> y = product(x.matrix(), w.matrix(), type);
    EXPECT_TRUE(y[0] == 0 && y[1] == 0 && std::isnan(y[2]) && std::isfinite(y[4]) && y[5] == 0);
  });
}

TEST_F(PackedWeights, GiveARowTheSameBitsInAnyBatchAndWithAnyThreads) {
  if (!device_is_host()) return;  // cuBLAS picks its kernel by the shape
  TestMatrix x(70, 800), w(150, 800);
  for_each_type([&](ComputeType type) {
    set_thread_count(1);
    const std::vector<Real> all = product(x.matrix(), w.matrix(), type);
    for (const Index rows : {70, 19, 1}) {
      set_thread_count(rows == 19 ? 2 : 5);
      EXPECT_TRUE(product(x.matrix().rows(70 - rows, rows), w.matrix(), type) ==
                  std::vector(all.end() - rows * 150, all.end()))
          << rows << " rows";
    }
  });
}

}  // namespace
}  // namespace weft
