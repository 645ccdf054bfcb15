// The matmul of vector search. It only rules rows out, so it may use bf16, which doubles the speed of
// AVX-512.
#include <cstring>

#include "backend/cpu/kernels.h"
#include "backend/host_matmul.h"
#include "backend/matmul.h"

#if defined(__x86_64__) && !defined(WEFT_DOUBLE)
#define WEFT_BF16_SEARCH
#include <immintrin.h>
#endif

namespace weft {

#ifdef WEFT_BF16_SEARCH
namespace {

using Bf16Pair = std::uint32_t;
constexpr Index tile_queries = 6, tile_vectors = 4, panel_rows = 16 * tile_vectors;

// Each row is padded with zeros to `stride` pairs, a multiple of 8.
[[gnu::target("avx512f,avx512bf16")]] void round_rows(const float* from, Index rows, Index depth,
                                                      Bf16Pair* to, Index stride) {
  for (Index row = 0; row < rows; ++row, from += depth, to += stride) {
    for (Index at = 0; at < depth; at += 16) {
      const auto mask = static_cast<__mmask16>((1U << std::min<Index>(16, depth - at)) - 1);
      const __m256bh rounded = _mm512_cvtneps_pbh(_mm512_maskz_loadu_ps(mask, from + at));
      std::memcpy(to + at / 2, &rounded, sizeof rounded);
    }
  }
}

// A panel interleaves the pairs of its rows. Only the first `queries` rows of the tile are stored.
[[gnu::target("avx512f,avx512bf16")]] void multiply_pairs(const Bf16Pair* a, Index stride,
                                                          const Bf16Pair* panel, Index pairs, float* c,
                                                          Index columns, Index queries) {
  __m512 sums[tile_queries][tile_vectors] = {};
  for (Index pair = 0; pair < pairs; ++pair, panel += panel_rows) {
#pragma GCC unroll 8
    for (Index i = 0; i < tile_queries; ++i) {
      const auto factor = (__m512bh)_mm512_set1_epi32(static_cast<int>(a[i * stride + pair]));
#pragma GCC unroll 8
      for (Index j = 0; j < tile_vectors; ++j)
        sums[i][j] = _mm512_dpbf16_ps(sums[i][j], factor, (__m512bh)_mm512_load_si512(panel + 16 * j));
    }
  }
#pragma GCC unroll 8
  for (Index i = 0; i < tile_queries; ++i) {
#pragma GCC unroll 8
    for (Index j = 0; j < tile_vectors; ++j) {
      if (i < queries) _mm512_storeu_ps(c + i * columns + 16 * j, sums[i][j]);
    }
  }
}

void matmul_in_bf16(const float* a, Index rows, const float* b, Index columns, Index depth, float* c) {
  struct alignas(cache_line) PanelStep {
    Bf16Pair of_row[panel_rows];
  };
  const Index pairs = divide_up(depth, 2), stride = round_up(pairs, 8);
  std::vector<Bf16Pair> queries(round_up(rows, tile_queries) * stride), rounded(panel_rows * stride);
  std::vector<PanelStep> panel(pairs);
  round_rows(a, rows, depth, queries.data(), stride);
  for (Index column = 0; column < columns; column += panel_rows) {
    round_rows(b + column * depth, panel_rows, depth, rounded.data(), stride);
    for (Index pair = 0; pair < pairs; ++pair) {
      for (Index i = 0; i < panel_rows; ++i) panel[pair].of_row[i] = rounded[i * stride + pair];
    }
    for (Index row = 0; row < rows; row += tile_queries)
      multiply_pairs(&queries[row * stride], stride, reinterpret_cast<const Bf16Pair*>(panel.data()), pairs,
                     c + row * columns + column, columns, rows - row);
  }
}

}  // namespace
#endif

double search_matmul(std::span<const Real> a, std::span<const Real> b, Index depth, std::span<Real> c) {
  const Index rows = std::ssize(a) / depth, columns = std::ssize(b) / depth;
#ifdef WEFT_BF16_SEARCH
  constexpr Index least_rows = 32;  // fewer would not repay the rounding of b
  if (rows >= least_rows && columns % panel_rows == 0 && instruction_set().kernels == &avx512_kernels &&
      __builtin_cpu_supports("avx512bf16")) {
    matmul_in_bf16(a.data(), rows, b.data(), columns, depth, c.data());
    return 0.008;  // each factor is off by up to 2^-8 of itself
  }
#endif
  matmul(ConstMatrix({a.data(), std::ssize(a)}, rows, depth, depth),
         transposed(ConstMatrix({b.data(), std::ssize(b)}, columns, depth, depth)),
         Matrix({c.data(), std::ssize(c)}, rows, columns, columns), Precision::fp32);
  return 0;
}

}  // namespace weft
