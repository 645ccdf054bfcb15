// The CPU's own matmul, at the edges of its tiles and blocks, and how the threads share its work.
#include "backend/matmul.h"

#include <atomic>
#include <thread>

#include "backend/cpu/kernels.h"
#include "backend/cpu/packed_kernels.h"
#include "backend/training_precision.h"
#include "base/machine.h"
#include "base/threads.h"
#include "support/matrices.h"

namespace weft {
namespace {

class CpuWork : public testing::Test {
 protected:
  ~CpuWork() override { set_thread_count(usable_cores()); }
};

struct Factor {
  Factor(Index rows, Index columns, bool flip)
      : stored(flip ? columns : rows, flip ? rows : columns), is_flipped(flip) {}
  double at(Index i, Index j) { return is_flipped ? stored(j, i) : stored(i, j); }
  Operand operand() { return is_flipped ? transposed(stored.matrix()) : stored.matrix(); }

  TestMatrix stored;
  bool is_flipped;
};

void check_against_sums(Index m, Index n, Index depth, int arrangement,
                        Precision precision = Precision::fp32) {
  const bool rounds = precision == Precision::mixed && low_precision_kernels().bf16_matmul != nullptr;
  const auto used = [&](double x) -> double { return rounds ? Real{Bf16(static_cast<Real>(x))} : x; };
  Factor a(m, depth, (arrangement & 1) != 0), b(depth, n, (arrangement & 2) != 0);
  const Write write = (arrangement & 4) != 0 ? Write::accumulate : Write::overwrite;
  TestMatrix c(m, n);
  matmul(a.operand(), b.operand(), c.matrix(), precision, write);
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < n; ++j) {
      if (write == Write::overwrite) c(i, j) = 0;
      for (Index k = 0; k < depth; ++k) c(i, j) += used(a.at(i, k)) * used(b.at(k, j));
    }
  }
  EXPECT_TRUE(c.agrees(4e-5)) << "depth " << depth << ", arrangement " << arrangement;
}

TEST_F(CpuWork, MultipliesAtTheEdgesOfTilesAndBlocks) {
  for_each_kernel_set([] {
    for (int arrangement = 0; arrangement < 8; ++arrangement) {
      for (Index rows = 1; rows <= 13; ++rows) check_against_sums(rows, 3 * rows + 1, 20 - rows, arrangement);
      check_against_sums(kernels().matmul.block_rows + 1, 2, 3, arrangement);
      check_against_sums(12, 65, 261, arrangement);  // more than a band, and than a block's depth
      check_against_sums(2, 3, 0, arrangement);
    }
  });
}

// Rounding the operands changes a sum by far more than the tolerance.
TEST_F(CpuWork, RoundsOperandsToBfloat16AtTheEdgesOfTilesAndBlocks) {
  const PrecisionScope scope(TrainingPrecision::bfloat16);
  for_each_packed_kernel_set([] {
    const MatmulKernel* const kernel = low_precision_kernels().bf16_matmul;
    check_against_sums(3, 5, 40, 0, Precision::fp32);
    check_against_sums(3, 5, 40, 0, Precision::mixed);
    for (int arrangement = 0; kernel != nullptr && arrangement < 8; ++arrangement) {
      for (const Index rows : {1, 12, 13, 16, 17, 32, 33, 49})
        check_against_sums(rows, 50 - rows, 31 + rows, arrangement, Precision::mixed);
      check_against_sums(2 * kernel->block_rows - 1, 2, 33, arrangement, Precision::mixed);
      check_against_sums(17, 33, 530, arrangement, Precision::mixed);  // more than a block's depth
    }
  });
}

TEST_F(CpuWork, HasThePrecisionOfTheCallingThreadAlone) {
  constexpr Index groups = 4, rows = 256;  // enough for the pool to share the groups
  set_thread_count(3);
  TestMatrix a(groups * rows, 40), b(groups * 40, 32), c(groups * rows, 32);
  const auto product = [&] {
    batched_matmul(groups, a.matrix(), b.matrix(), c.matrix(), Precision::mixed);
    return download(c.matrix());
  };
  const std::vector<Real> exact = product();
  {
    const PrecisionScope scope(TrainingPrecision::bfloat16);
    const std::vector<Real> rounded = product();
    EXPECT_EQ(rounded != exact, low_precision_kernels().bf16_matmul != nullptr);
    std::thread([&] { EXPECT_TRUE(product() == exact); }).join();
    set_thread_count(1);
    EXPECT_TRUE(product() == rounded);
  }
  EXPECT_TRUE(product() == exact);
}

TEST_F(CpuWork, MultipliesToTheSameBitsWithAnyThreads) {
  TestMatrix a(131, 300), b(150, 300), c(131, 150);
  const PrecisionScope scope(TrainingPrecision::bfloat16);  // which leaves most sets in fp32
  for_each_packed_kernel_set([&] {
    const auto matmul_with = [&](int threads) {
      set_thread_count(threads);
      matmul(a.matrix(), transposed(b.matrix()), c.matrix(), Precision::mixed);
      return download(c.matrix());
    };
    const std::vector<Real> alone = matmul_with(1);
    for (const int threads : {2, 3, 7}) EXPECT_TRUE(matmul_with(threads) == alone) << threads << " threads";
  });
}

TEST_F(CpuWork, AffineLoopsVisitEachItemOnce) {
  set_thread_count(5);
  for (Index count = 0; count < 200; ++count) {
    if (count % 50 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));  // helpers fall asleep
    std::vector<std::atomic<int>> visits(count);
    parallel_for_affine(count, [&](Index item, int) {
      ++visits[item];
      EXPECT_EQ(free_threads(), 1);
    });
    for (const auto& each : visits) ASSERT_EQ(each, 1);
  }
  EXPECT_EQ(free_threads(), 5);
}

}  // namespace
}  // namespace weft
