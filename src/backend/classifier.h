// The SIMD kernels of the text classifier. It runs on the host in both builds, so both compile
// cpu/kernels/classifier.cpp once for each instruction set.
#pragma once

#include <cstdint>
#include <span>

#include "base/types.h"

namespace weft {

// A padded vector or matrix row has a multiple of so many values, which is a cache line.
constexpr Index classifier_row_multiple = 16;

struct ClassifierKernels {
  // Sets `size` values to the sum of the listed rows. The table needs neither padding nor alignment.
  void (*sum_rows)(const char* table, Index row_bytes, Index size, const std::int32_t* rows, Index count,
                   float* sum);

  // ---- On padded vectors and rows, of `stride` values

  // table[row] += rates[row] * delta, for each listed row.
  void (*add_to_rows)(const float* delta, const float* rates, const std::int32_t* rows, Index count,
                      float* table, Index stride);

  float (*dot)(const float* x, const float* y, Index stride);

  // z = W h. The number of rows is padded too.
  void (*logits)(const float* w, Index rows, Index stride, const float* h, float* z);

  // dh += W' dz, and then W += rate dz h'.
  void (*backward)(const float* dz, const float* h, float rate, float* w, Index rows, Index stride,
                   float* dh);

  // In place, on `count` values of a padded vector. They may change the padding.
  void (*softmax)(float* z, Index count);
  void (*sigmoid)(float* z, Index count);
};

extern const ClassifierKernels classifier_portable_kernels, classifier_avx2_kernels,
    classifier_avx512_kernels;

// Those that this CPU can run, the best last.
std::span<const ClassifierKernels* const> classifier_kernel_sets();

// The best, or those that WEFT_ISA names.
const ClassifierKernels& classifier_kernels();

}  // namespace weft
