// Operations that read or write the twin of a matrix. Where the device has none, they must give the same.
#include "compute/product.h"
#include "compute/softmax.h"
#include "support/matrices.h"

namespace weft {
namespace {

using Twins = OnDevice;

// With the gap that lets the fast kernels take it.
TestMatrix twinned(Index rows, Index columns, float range = 1) {
  TestMatrix x(rows, columns, range, round_up(columns, 8) - columns + 8);
  x.add_twin();
  return x;
}

void take_values(TestMatrix& to, ConstMatrix from) {
  const std::vector<Real> values = download(from);
  for (Index at = 0; at < std::ssize(values); ++at) to(at / from.columns(), at % from.columns()) = values[at];
}

// Small products with and without a cluster, one for cuBLAS, and each side long enough to be cut.
TEST_F(Twins, MultiplyAsTheirValuesDo) {
  for (const auto& [m, n, k] :
       {std::tuple(37, 128, 192), {3, 64, 2048}, {300, 24, 40}, {4099, 21, 70}, {8, 4099, 8}, {8, 8, 4099}}) {
    for (int way = 0; way < 8; ++way) {
      const bool turns_a = (way & 1) != 0, turns_b = (way & 2) != 0;
      const Write write = way < 4 ? Write::set : Write::add;
      TestMatrix a = turns_a ? twinned(k, m) : twinned(m, k), b = turns_b ? twinned(n, k) : twinned(k, n);
      TestMatrix c(m, n, 1, 4);
      const auto multiply = [&](Precision precision) {
        product(turns_a ? transposed(a.matrix()) : a.matrix(), turns_b ? transposed(b.matrix()) : b.matrix(),
                c.matrix(), precision, write);
      };
      multiply(Precision::exact);
      const Buffer<Real> exact = on_device(download(c.matrix().span()));
      c.send();
      multiply(Precision::fast);
      take_values(c, {exact.span(), m, n, n + 4});
      EXPECT_TRUE(c.agrees(1e-3)) << "depth " << k << ", way " << way;
    }
  }
}

TEST_F(Twins, SumAsTheirValuesDo) {
  for (const auto& [rows, columns] : {std::pair(1, 3), {2100, 21}, {70, 4101}}) {
    TestMatrix x = twinned(rows, columns), sums(1, columns);
    sum_rows(x.matrix(), sums.vector());
    for (Index c = 0; c < columns; ++c) {
      sums[c] = 0;
      for (Index r = 0; r < rows; ++r) sums[c] += x(r, c);
    }
    EXPECT_TRUE(sums.agrees(1e-3));
  }
}

TEST_F(Twins, AreKeptFreshByThoseWhoPromiseIt) {
  const Buffer<StepState> state = on_device<StepState>({{.seed = 1}});
  const Dropout dropout(0.25, state.span(), 0);
  for (const Index size : {5, 136}) {
    TestMatrix table(3, size), bias(1, size), y = twinned(11, size), dy = twinned(11, size);
    gather_rows(table.matrix(), on_device(std::vector<Id>(11, 2)).span(), y.matrix(), dropout);
    EXPECT_TRUE(y.has_fresh_twin());
    activate(y.matrix(), bias.vector(), Activation::tanh, dropout);
    EXPECT_TRUE(y.has_fresh_twin());
    activate_backward(y.matrix(), dy.matrix(), Activation::tanh, dropout, bias.vector());
    EXPECT_TRUE(dy.has_fresh_twin());
    if (dy.matrix().has_twin()) {
      const std::vector<Real> with_sums = download(dy.matrix());
      dy.send();
      activate_backward(y.matrix(), dy.matrix(), Activation::tanh, dropout, {});
      EXPECT_EQ(download(dy.matrix()), with_sums);
      EXPECT_TRUE(dy.has_fresh_twin());
    }
  }
}

// More than one launch takes, with and without whole packs, and with one that has no twin among them.
TEST_F(Twins, AreUpdatedTogether) {
  std::vector<TestMatrix> all;
  std::vector<ConstMatrix> views;
  for (Index i = 1; i <= 11; ++i) {
    all.push_back(i == 3 ? TestMatrix(2, 2) : twinned(9 * i, 4 * i));
    fill_uniform(all.back().matrix(), 1, i);
    views.emplace_back(all.back().matrix());
  }
  update_twins(views);
  for (const TestMatrix& each : all) EXPECT_TRUE(each.has_fresh_twin());
}

// Less than a pack, a ragged one, and a row that is read twice. Each row of h picks one column of the
// weights, so that a twin holds the scores exactly. The second row is padding.
TEST_F(Twins, GiveTheLossAndGradientOfAPlainSoftmax) {
  constexpr Index rows = 4, size = 8;
  for (const Index words : {1, 7, 64, 1283, 41003}) {
    TestMatrix h = twinned(rows, size), weight = twinned(words, size, 9), bias(1, words);
    TestMatrix plain(rows, words), room(rows, words, 1, round_up(words, 8) - words);
    for (Index at = 0; at < rows * size; ++at) h(at / size, at % size) = at / size == at % size ? 1 : 0;
    h.send();
    const Buffer<Id> targets =
        on_device<Id>({0, no_word, static_cast<Id>(words / 2), static_cast<Id>(words - 1)});
    Buffer<Outcome> expected(rows, "a test"), outcomes(rows, "a test");
    SoftmaxLoss job{plain.matrix(), bias.vector(), targets.span(), {}, 0.1F, true, 0.2F};
    product(h.matrix(), transposed(weight.matrix()), job.scores, Precision::exact);
    softmax_loss(job, expected.span());
    job.scores = room.matrix();
    const ConstMatrix gradient = softmax_loss_of_product(h.matrix(), weight.matrix(), job, outcomes.span());
    Buffer<Real> found(gradient.columns(), "a test");
    for (Index r = 0; r < rows; ++r) {
      const Outcome ours = download(outcomes.span())[r], wanted = download(expected.span())[r];
      EXPECT_NEAR(ours.loss, wanted.loss, 1e-4);
      EXPECT_NEAR(ours.log_normalizer, wanted.log_normalizer, 1e-4);
      EXPECT_EQ(std::pair(ours.counted, ours.missed), std::pair(wanted.counted, wanted.missed));
      sum_rows(gradient.rows(r, 1), found.span());
      const std::vector<Real> row = download(found.span());
      std::vector<Real> exact = download(plain.matrix().rows(r, 1));
      exact.resize(row.size());
      for (size_t c = 0; c < row.size(); ++c)
        ASSERT_NEAR(row[c], exact[c], std::abs(exact[c]) / 200 + (words < 10 ? 1e-5 : 1e-9));
    }
  }
}

}  // namespace
}  // namespace weft
