// Holds a Transformer's operations to plain references, in fp32 and in bf16.
#include "backend/transformer.h"

#include <numeric>

#include "support/matrices.h"

namespace weft {
namespace {

class TransformerOps : public OnDevice {
 protected:
  static constexpr Index gap = 8;

  static TestMatrix random_in(DType dtype, Index rows, Index columns, float range = 1) {
    TestMatrix x(rows, columns, range, gap);
    if (dtype == DType::bf16) x.round_to_bf16();
    return x;
  }

  template <class Body>
  static void for_each_dtype_and_kernel_set(const Body& body) {
    for_each_kernel_set([&] {
      for (const DType dtype : {DType::fp32, DType::bf16}) {
        SCOPED_TRACE(dtype == DType::fp32 ? "fp32" : "bf16");
        body(dtype);
      }
    });
  }
};

TEST_F(TransformerOps, AddNormAndItsGradientFollowTheFormulas) {
  const StepState host_state{.seed = 3, .step = 7};
  const Buffer<StepState> state = on_device(std::vector{host_state});
  const Dropout dropout(0.25, state.span(), 2);
  const Index rows = 37;  // the last part of dgain is not full
  std::vector<Id> tokens(rows);
  for (Index row = 0; row < rows; ++row) tokens[row] = static_cast<Id>(1000 - 3 * row);
  const Buffer<Id> device_tokens = on_device(tokens);

  for_each_dtype_and_kernel_set([&](DType dtype) {
    for (const Index columns : {8, 136, 576}) {
      const bool is_embedding = columns == 136;
      TestMatrix x = random_in(DType::fp32, rows, columns), sum = random_in(DType::fp32, rows, columns),
                 dsum = random_in(DType::fp32, rows, columns), gain = random_in(DType::fp32, 1, columns),
                 parts = random_in(DType::fp32, 3, columns), branch = random_in(dtype, rows, columns),
                 y = random_in(dtype, rows, columns), dy = random_in(dtype, rows, columns),
                 dbranch = random_in(dtype, rows, columns);
      const AddNorm op{is_embedding ? Matrix() : x.matrix(),
                       branch.any(),
                       sum.matrix(),
                       gain.vector(),
                       0.01,
                       y.any(),
                       1.5,
                       dropout,
                       device_tokens.span()};
      add_norm(op);
      add_norm_backward(op, {dy.any(), dsum.matrix(), is_embedding ? Write::overwrite : Write::accumulate,
                             dbranch.any(), parts.matrix()});

      Index dropped = 0;
      for (Index i = 0; i < 3 * columns; ++i) parts(i / columns, i % columns) = 0;
      for (Index row = 0; row < rows; ++row) {
        const std::uint64_t key = random_bits(host_state.key(StepState::first_dropout + 2, 7), tokens[row]);
        double squares = 0, products = 0;
        for (int i = 0; i < columns; ++i) {
          sum(row, i) = (is_embedding ? 0 : x(row, i)) + 1.5 * dropout.factor(key, i) * branch(row, i);
          squares += sum(row, i) * sum(row, i) / static_cast<double>(columns);
          products += gain[i] * dy(row, i) * sum(row, i) / static_cast<double>(columns);
          dropped += dropout.factor(key, i) == 0 ? 1 : 0;
        }
        const double r = 1 / std::sqrt(squares + 0.01);
        for (int i = 0; i < columns; ++i) {
          y(row, i) = gain[i] * sum(row, i) * r;
          dsum(row, i) =
              (is_embedding ? 0 : dsum(row, i)) + r * (gain[i] * dy(row, i) - sum(row, i) * r * r * products);
          dbranch(row, i) = 1.5 * dropout.factor(key, i) * dsum(row, i);
          parts(row / AddNormGradients::rows_of_part, i) += dy(row, i) * sum(row, i) * r;
        }
      }
      for (const TestMatrix* each : {&sum, &y, &dsum, &dbranch, &parts}) EXPECT_TRUE(each->agrees(2e-5));
      EXPECT_NEAR(static_cast<double>(dropped) / static_cast<double>(rows * columns), 0.25,
                  columns > 8 ? 0.03 : 0.1);
    }
  });
}

TEST_F(TransformerOps, AddNormWithoutABranchOnlyNormalises) {
  for_each_dtype_and_kernel_set([&](DType dtype) {
    TestMatrix x = random_in(DType::fp32, 1, 64), gain = random_in(DType::fp32, 1, 64),
               y = random_in(dtype, 1, 64);
    add_norm({x.matrix(), {}, x.matrix(), gain.vector(), 0, y.any()});
    double squares = 0;
    for (int i = 0; i < 64; ++i) squares += x[i] * x[i] / 64;
    for (int i = 0; i < 64; ++i) y[i] = gain[i] * x[i] / std::sqrt(squares);
    EXPECT_TRUE(x.agrees(0));
    EXPECT_TRUE(y.agrees(1e-5));
  });
}

TEST_F(TransformerOps, RotateTurnsTheHalvesOfEachHead) {
  const std::vector<Id> positions = {2, 0, 4, 4, 1};
  const Buffer<Id> device_positions = on_device(positions);
  for_each_dtype_and_kernel_set([&](DType dtype) {
    for (const Index head : {16, 64, 80}) {
      const bool is_inverse = head == 64;
      TestMatrix x = random_in(dtype, 5, 3 * head), table = random_in(DType::fp32, 5, head);
      rotate(x.any(), device_positions.span(), table.matrix(),
             is_inverse ? Rotation::inverse : Rotation::forward);
      for (Index row = 0; row < 5; ++row) {
        for (Index pair = 0, half = head / 2; pair < 3 * half; ++pair) {
          const Index i = pair % half, at = pair / half * head + i;
          const double u = x(row, at), v = x(row, at + half), cosine = table(positions[row], i),
                       sine = table(positions[row], half + i) * (is_inverse ? -1 : 1);
          x(row, at) = u * cosine - v * sine;
          x(row, at + half) = v * cosine + u * sine;
        }
      }
      EXPECT_TRUE(x.agrees(1e-6));
    }
  });
}

TEST_F(TransformerOps, SwigluAndItsGradientFollowTheFormulas) {
  for_each_dtype_and_kernel_set([&](DType dtype) {
    const Index columns = 40;
    TestMatrix z = random_in(dtype, 3, 2 * columns, 4), y = random_in(dtype, 3, columns),
               dy = random_in(dtype, 3, columns);
    elementwise(Swiglu{z.any(), y.any()});
    elementwise(SwigluBackward{z.any(), dy.any()});
    const auto silu = [](double x) { return x / (1 + std::exp(-x)); };
    for (Index at = 0; at < 3 * columns; ++at) {
      const Index row = at / columns, i = at % columns;
      const double gate = z(row, i), value = z(row, columns + i);
      y(row, i) = silu(gate) * value;
      z(row, i) = dy(row, i) * value * (silu(gate + 1e-6) - silu(gate - 1e-6)) / 2e-6;
      z(row, columns + i) = dy(row, i) * silu(gate);
    }
    EXPECT_TRUE(y.agrees(2e-5));
    EXPECT_TRUE(z.agrees(2e-5));
  });
}

// The keys that each query sees.
struct AttentionMask {
  void add_query(Id first_key, Id end_key, const std::vector<Id>& list = {}) {
    first.push_back(first_key);
    end.push_back(end_key);
    listed.insert(listed.end(), list.begin(), list.end());
    list_starts.push_back(static_cast<Id>(listed.size()));
  }

  // Packs a further sequence.
  void add_sequence(int queries, int own_keys, bool is_causal) {
    for (int i = 0; i < queries; ++i) add_query(keys, keys + (is_causal ? i + 1 : own_keys));
    keys += own_keys;
  }

  std::vector<Id> keys_of(Index query) const {
    std::vector<Id> all(listed.begin() + list_starts[query], listed.begin() + list_starts[query + 1]);
    for (Id key = first[query]; key < end[query]; ++key) all.push_back(key);
    return all;
  }

  AttentionMask transposed() const {
    AttentionMask result{.first = std::vector<Id>(keys), .end = std::vector<Id>(keys)};
    for (Id query = 0; query < std::ssize(first); ++query) {
      for (const Id key : keys_of(query)) {
        if (result.end[key] == 0) result.first[key] = query;
        result.end[key] = query + 1;
      }
    }
    return result;
  }

  std::vector<Id> first{}, end{}, list_starts = {0}, listed{};
  Id keys = 0;
};

class MultiHead : public TransformerOps {
 protected:
  static void check(const AttentionMask& mask, int size, Index heads, Index key_heads, bool has_backward) {
    for_each_dtype_and_kernel_set([&](DType dtype) {
      const Index queries = std::ssize(mask.first), columns = heads * size, key_columns = key_heads * size;
      TestMatrix q = random_in(dtype, queries, columns, 3), k = random_in(dtype, mask.keys, key_columns, 2),
                 v = random_in(dtype, mask.keys, key_columns), out = random_in(dtype, queries, columns),
                 dout = random_in(dtype, queries, columns), dq = random_in(dtype, queries, columns),
                 dk = random_in(dtype, mask.keys, key_columns), dv = random_in(dtype, mask.keys, key_columns),
                 normalizers = random_in(DType::fp32, queries, heads);
      const AttentionMask of_keys = mask.transposed();
      for (Index key = 0; key < mask.keys; ++key) {  // as in the unused rows of a cache
        if (of_keys.end[key] == 0 && !has_backward) k(key, 0) = v(key, 0) = NAN;
      }
      k.send();
      v.send();
      const Buffer<Id> first = on_device(mask.first), end = on_device(mask.end),
                       listed = on_device(mask.listed),
                       starts = on_device(mask.listed.empty() ? std::vector<Id>() : mask.list_starts),
                       first_query = on_device(of_keys.first), end_query = on_device(of_keys.end);
      const MultiHeadAttention op{q.any(),
                                  k.any(),
                                  v.any(),
                                  size,
                                  {first.span(), end.span()},
                                  out.any(),
                                  normalizers.matrix(),
                                  starts.span(),
                                  listed.span()};
      multi_head_attention(op);
      if (has_backward) {
        multi_head_attention_backward(
            op, {{first_query.span(), end_query.span()}, dout.any(), dq.any(), dk.any(), dv.any()});
      }

      for (Index i = 0; i < queries * columns; ++i)
        out(i / columns, i % columns) = dq(i / columns, i % columns) = 0;
      for (Index i = 0; i < mask.keys * key_columns; ++i)
        dk(i / key_columns, i % key_columns) = dv(i / key_columns, i % key_columns) = 0;
      for (Index pair = 0; pair < queries * heads; ++pair) {
        const Index row = pair / heads, head = pair % heads, at = head * size,
                    key_at = head / (heads / key_heads) * size;
        const std::vector<Id> keys = mask.keys_of(row);
        const auto dot = [&](const double* a, const double* b) {
          return std::inner_product(a, a + size, b, 0.0);
        };
        const auto add = [&](double scale, const double* from, double* to) {
          for (int i = 0; i < size; ++i) to[i] += scale * from[i];
        };
        const auto power = [&](Id key) {
          return std::exp(dot(&q(row, at), &k(key, key_at)) / std::sqrt(size));
        };
        double sum = 0;
        for (const Id key : keys) sum += power(key);
        normalizers(row, head) = keys.empty() ? 0 : std::log(sum);
        for (const Id key : keys) add(power(key) / sum, &v(key, key_at), &out(row, at));
        for (const Id key : has_backward ? keys : std::vector<Id>()) {
          const double p = power(key) / sum;
          const double ds =
              p * (dot(&dout(row, at), &v(key, at)) - dot(&dout(row, at), &out(row, at))) / std::sqrt(size);
          add(ds, &k(key, at), &dq(row, at));
          add(ds, &q(row, at), &dk(key, at));
          add(p, &dout(row, at), &dv(key, at));
        }
      }
      const bool is_bf16 = dtype == DType::bf16;  // the probabilities may be rounded too
      EXPECT_TRUE(out.agrees(is_bf16 ? 4e-3 : 2e-5));
      EXPECT_TRUE(normalizers.agrees(2e-5));
      if (!has_backward) return;
      for (const TestMatrix* each : {&dq, &dk, &dv}) EXPECT_TRUE(each->agrees(is_bf16 ? 2e-2 : 5e-5));
    });
  }
};

// Lengths on either side of a tile, and padding rows at the end.
TEST_F(MultiHead, SelfAttentionAndItsGradientFollowTheFormulas) {
  for (const bool is_causal : {false, true}) {
    AttentionMask mask;
    for (const int length : {1, 3, 17, 16, 2, 70}) mask.add_sequence(length, length, is_causal);
    mask.add_sequence(5, 0, false);
    mask.keys += 5;
    check(mask, 64, 2, 2, /*has_backward=*/true);
  }
}

TEST_F(MultiHead, CrossAttentionAndItsGradientFollowTheFormulas) {
  AttentionMask mask;
  for (const auto& [queries, keys] : {std::pair{5, 33}, {2, 0}, {40, 1}, {0, 20}, {9, 9}})
    mask.add_sequence(queries, keys, false);
  check(mask, 64, 3, 3, /*has_backward=*/true);
}

TEST_F(MultiHead, TakesGroupedKeysOfAnySizeInWindowsAndInAnyOrder) {
  AttentionMask mask{.keys = 400};
  for (Id row = 0; row < 20; ++row) mask.add_query(row, row + 7);
  for (const Id first : {380, 40, 200}) mask.add_query(first, first + 11);
  mask.add_query(90, 390);
  for (const int size : {16, 64, 80, 128, 256}) check(mask, size, 6, 2, /*has_backward=*/false);
}

TEST_F(MultiHead, AddsEachQuerysListToItsRange) {
  AttentionMask mask{.keys = 60};
  mask.add_query(0, 0, {59});
  mask.add_query(0, 9, {30, 12, 41});
  mask.add_query(0, 0);
  mask.add_query(2, 9);
  mask.add_query(0, 0, {50, 49, 48, 47, 46, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 31, 33, 35, 37});
  for (const int size : {16, 64, 128}) check(mask, size, 4, 2, /*has_backward=*/false);
}

}  // namespace
}  // namespace weft
