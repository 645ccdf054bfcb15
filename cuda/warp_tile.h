// Tiles of 16 rows that a warp holds in registers and multiplies on the tensor cores (sm_80 on), without
// shared memory. Lane 4 g + m has rows g and g + 8, and of each the columns 8 m .. 8 m + 8 of every 32, so
// loads and stores are 16 bytes wide. That permutes the columns of mma's layout, alike in every tile.
#pragma once

#include "pack.h"

namespace weft {

constexpr int tile_rows = 16;

// The row of a tile that a lane has in this half.
__device__ inline int tile_row(int half) { return 8 * half + lane() / 4; }

// Combines the values of the four lanes that share a row.
template <class Combine>
__device__ float row_reduce(float x, Combine combine) {
  x = combine(x, __shfl_xor_sync(full_mask, x, 1));
  return combine(x, __shfl_xor_sync(full_mask, x, 2));
}

// A 16 x 8 block in fp32: [half of the rows][column 2 m or 2 m + 1].
struct MmaBlock {
  float values[2][2] = {};

  // Adds a [16, 16] times b [16, 8], which are in mma's layouts.
  __device__ void add_product([[maybe_unused]] const unsigned (&a)[4], [[maybe_unused]] unsigned b0,
                              [[maybe_unused]] unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(values[0][0]), "+f"(values[0][1]), "+f"(values[1][0]), "+f"(values[1][1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
  }
};

// 16 x `width` in bf16.
template <int width>
struct OperandTile {
  // Row i is read if bit i of `rows` is set, and is zero otherwise.
  __device__ OperandTile(ConstAnyMatrix x, int first_row, int first_column, unsigned rows) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Bf16* const from = x.raw_as<Bf16>(first_row + tile_row(half)) + first_column + lane() % 4 * 8;
#pragma unroll
      for (int i = 0; i < width / 32; ++i)
        packs[half][i] = (rows >> tile_row(half) & 1) != 0 ? Bf16Pack<8>::at(from + 32 * i) : Bf16Pack<8>{};
    }
  }

  // This lane's two values of an 8 x 8 block, and of its transpose.
  __device__ unsigned pair(int half, int block) const { return packs[half][block / 4].pairs[block % 4]; }
  __device__ unsigned transposed_pair(int half, int block) const {
    unsigned result = pair(half, block);
#if __CUDA_ARCH__ >= 800
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(result));
#endif
    return result;
  }

  __device__ float row_dot(int half, const OperandTile& other) const {
    float total = 0;
#pragma unroll
    for (int i = 0; i < width / 4; ++i) total += packs[half][i / 8][i % 8] * other.packs[half][i / 8][i % 8];
    return row_reduce(total, std::plus<float>());
  }

  Bf16Pack<8> packs[2][width / 32];
};

// a b', which is 16 x 16 in fp32. A lane has four columns of each of its rows.
struct ScoreTile {
  template <int width>
  __device__ ScoreTile(const OperandTile<width>& a, const OperandTile<width>& b) {
#pragma unroll
    for (int i = 0; i < width / 8; i += 2) {
      const unsigned part[] = {a.pair(0, i), a.pair(1, i), a.pair(0, i + 1), a.pair(1, i + 1)};
      blocks[0].add_product(part, b.pair(0, i), b.pair(0, i + 1));
      blocks[1].add_product(part, b.pair(1, i), b.pair(1, i + 1));
    }
  }

  __device__ static int column(int i) { return i / 2 * 8 + lane() % 4 * 2 + i % 2; }
  __device__ float& at(int half, int i) { return blocks[i / 2].values[half][i % 2]; }

  // Takes a value for each row of b, as its lanes have them, and returns that for column(i).
  __device__ static float of_column(const float (&of_rows)[2], int i) {
    return __shfl_sync(full_mask, of_rows[i / 2], column(i) % 8 * 4);
  }

  MmaBlock blocks[2];
};

// 16 x `width` in fp32.
template <int width>
struct SumTile {
  // Rounds the weights to bf16.
  __device__ void add_product(ScoreTile weights, const OperandTile<width>& b) {
    unsigned a[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      a[i] = round_pair(weights.at(i % 2, i / 2 * 2), weights.at(i % 2, i / 2 * 2 + 1));
#pragma unroll
    for (int i = 0; i < width / 8; ++i)
      blocks[i].add_product(a, b.transposed_pair(0, i), b.transposed_pair(1, i));
  }

  __device__ void scale_row(int half, float factor) {
#pragma unroll
    for (int i = 0; i < width / 4; ++i) blocks[i / 2].values[half][i % 2] *= factor;
  }

  // Into a bf16 matrix, as far as it has rows.
  __device__ void store(AnyMatrix x, int first_row, int first_column) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (first_row + tile_row(half) >= x.rows()) continue;
      Bf16* const to = x.raw_as<Bf16>(first_row + tile_row(half)) + first_column + lane() % 4 * 8;
#pragma unroll
      for (int i = 0; i < width / 32; ++i) {
        Bf16Pack<8> pack;
#pragma unroll
        for (int k = 0; k < 4; ++k)
          pack.pairs[k] = round_pair(blocks[4 * i + k].values[half][0], blocks[4 * i + k].values[half][1]);
        Bf16Pack<8>::at(to + 32 * i) = pack;
      }
    }
  }

  MmaBlock blocks[width / 8];
};

}  // namespace weft
