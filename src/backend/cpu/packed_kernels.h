// The layout of a PackedWeight on the CPU, and the table of its kernels.
//
// A word is 32 bits: one fp32 input, two in bf16 or four in int8. A line is 16 words. A panel is the weights
// of 16 outputs, with a line for each step along the inputs, and a chunk is 16 such steps. So a line is what
// an AVX-512 dot product takes, a chunk is an AMX tile, and one layout serves every instruction set.
#pragma once

#include "backend/packed_weight.h"

namespace weft {

constexpr Index line_words = 16, chunk_words = line_words * line_words;

WEFT_FORMULA constexpr int inputs_per_word(ComputeType type) {
  return type == ComputeType::float32 ? 1 : type == ComputeType::bfloat16 ? 2 : 4;
}

// The chunks are cut into blocks that suit the caches. A block has its part of one panel after another.
// int8 then has a scale and an offset for each output.
struct PackedLayout {
  WEFT_FORMULA PackedLayout(Index output_count, Index input_count, ComputeType type)
      : outputs(round_up(output_count, 2 * line_words)),
        inputs(input_count),
        chunks(divide_up(input_count, line_words * inputs_per_word(type))),
        block_chunks(chunks > max_block_chunks ? divide_up(chunks, divide_up(chunks, max_block_chunks))
                                               : chunks),
        scales(outputs * chunks * line_words),
        offsets(scales + outputs),
        size(type == ComputeType::int8 ? offsets + outputs : scales) {}

  // Of the block that starts with this chunk.
  WEFT_FORMULA Index chunks_from(Index first) const {
    return chunks - first < block_chunks ? chunks - first : block_chunks;
  }
  WEFT_FORMULA Index place_of(Index first_chunk, Index output) const {
    return first_chunk * outputs * line_words + output / line_words * chunks_from(first_chunk) * chunk_words +
           output % line_words;
  }

  static constexpr Index max_block_chunks = 48;

  Index outputs, inputs;  // the first with padding
  Index chunks, block_chunks;
  Index scales, offsets, size;  // in words
};

// One thread's part of PackedWeight::multiply.
struct PackedMatmul {
  ConstMatrix x;
  Matrix y;
  Write write;
  const float* words;
  PackedLayout layout;
  Index first_output;
};

struct PackedKernel {
  // Writes one panel from its 16 rows, which are padded with zeros to whole chunks, and are clobbered.
  void (*pack)(Matrix rows, const PackedLayout& layout, Index first_output, float* words);

  // The workspace is aligned to a cache line. It has `chunk_size` values for each chunk, and 16 more, in each
  // row of whole tiles and in 4 further rows.
  void (*multiply)(const PackedMatmul& op, float* workspace);
  Index tile_rows, chunk_size;
};

// A SparseInputWeight has panels of 128 outputs, with four lines of bf16 for each input. Word i of a line has
// its output i in the lower half, and i + 16 in the upper half.
constexpr Index sparse_panel_words = 4 * line_words, sparse_panel_outputs = 2 * sparse_panel_words;

struct MatmulKernel;

struct PackedKernels {
  PackedKernel of_type[3];          // for each ComputeType
  const MatmulKernel* bf16_matmul;  // for training; null unless it is faster than fp32

  // Null if the dot products of narrow types are about as fast. The workspace has one more int than x has
  // columns for each row, and 8 further ones.
  void (*multiply_sparse)(ConstMatrix x, const float* words, Matrix y, int* workspace) = nullptr;
};

// The kernels of one vector width: alone, and with each further extension that the width has.
struct PackedVariants {
  PackedKernels plain, vnni{}, bf16{}, amx{};
};

extern const PackedVariants packed_portable_kernels, packed_avx2_kernels, packed_avx512_kernels;

// Those of the instruction set, once the system has allowed this process to use their bf16 and int8.
const PackedKernels& low_precision_kernels();

}  // namespace weft
