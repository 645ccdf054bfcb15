// The table of SIMD kernels. kernels/ is compiled once for each instruction set, and one table is chosen at
// start-up, so that a build runs on any CPU of its family and is fast on all. Never use -march=native.
#pragma once

#include <array>

#include "backend/analog.h"
#include "backend/elementwise.h"
#include "backend/skipgram.h"
#include "backend/transformer.h"
#include "backend/update.h"

namespace weft {

constexpr Index cache_line = 64;  // bytes

using RowList = DeviceSpan<float* const>;

// Steps of skip-gram or CBOW as lists of row pointers. The lists of all steps are concatenated.
struct SkipgramSteps {
  struct Step {
    int inputs, targets;  // how many of each list are this step's
    const float* centre;  // the centre word's input row, to prefetch for the steps around this one
  };

  // The kernel prefetches this far ahead, so the lists of targets and signs must go on that far past their
  // ends.
  static constexpr int look_ahead = 24;

  const Step* steps;
  int count;
  float* const* inputs;
  const float* weights;  // of each input in CBOW's mean; null if they are equal
  float* const* targets;
  const float* signs;  // of each target: 1 for the label 1, and -1 for 0
  float rate;
  float* scratch;  // two rows, for CBOW
};

// The factors for an update's component along a unit vector, and for the rest of it.
struct UpdateScale {
  const float* direction;
  float along, across;
};

// A part of a matrix, for one thread.
struct Block {
  Index first_row, end_row, first_column, end_column;
};

struct MatmulKernel {
  // On fp32 operands of at most `block_rows` rows. The workspace has `workspace_size` values, and is aligned
  // to a cache line.
  void (*multiply)(const Matmul& block, Real* workspace);
  Index block_rows, workspace_size;
  Index row_multiple, column_multiple;  // blocks of other sizes waste work
};

// One head of some queries or keys, for one thread.
struct AttentionTile {
  static constexpr Index most_rows = 32;

  Index first_row, end_row;
  int head;
};

// The operations of backend/transformer.h, on fp32 matrices.
struct TransformerKernels {
  void (*add_norm)(const AddNorm& op, Index first_row, Index end_row);
  void (*add_norm_backward)(const AddNorm& op, const AddNormGradients& d, Index first_row, Index end_row);
  void (*rotate)(Real* x, Index width, const Real* cosines, Index half, Real sign);
  void (*attend)(const MultiHeadAttention& op, AttentionTile tile);

  // The first sets dq and the deltas, [queries, heads], which the second needs for dk and dv.
  using Backward = void (*)(const MultiHeadAttention& op, const MultiHeadGradients& d, Matrix deltas,
                            AttentionTile tile);
  Backward queries_backward, keys_backward;
};

struct Kernels {
  float (*skipgram)(const SkipgramTask& task, const SkipgramSteps& steps);  // returns the summed loss

  // On padded rows. The first prefetches the rows `next`; the second adds `after - before` to each row.
  void (*average_rows)(RowList rows, RowList next, Index stride, float* mean);
  void (*spread_delta)(const float* before, const float* after, Index stride, RowList rows);

  // Sets `direction` to the unit vector along the mean of two or more rows, and returns an upper bound on
  // their variance along any direction orthogonal to it.
  float (*measure_rows)(RowList rows, Index stride, float* direction);

  // Adds the scaled update `own - before` to the shared row, and makes the other two equal to the result.
  void (*merge_row)(UpdateScale scale, float* before, float* own, float* shared, Index stride);

  MatmulKernel matmul;

  // The operations of these names, on a block that starts with a band of the dropout.
  void (*activate)(Matrix y, ConstVector bias, Activation f, Dropout dropout, Block block);
  void (*activate_backward)(ConstMatrix y, Matrix dy, Activation f, Dropout dropout, Real keep_probability,
                            Block block);
  void (*sum_rows)(ConstMatrix x, Real* sums);
  void (*activate_row_sum)(ConstMatrix table, Ids ids, ConstVector bias, Activation f, Real* y);

  TransformerKernels transformer;

  // For each kind of ElementwiseOp, which the first argument points at.
  using ElementwiseKernels = std::array<void (*)(const void* op, Index first_row, Index end_row),
                                        std::variant_size_v<ElementwiseOp>>;
  ElementwiseKernels elementwise;

  // On `count` values in a row.
  void (*draw_mask)(Dropout dropout, Id id, Real* row, Index count);
  void (*copy)(const Real* from, Real* to, Index count);
  void (*add)(const Real* from, Real* to, Index count);
  Real (*add_and_find_max)(const Real* from, Real* to, Index count);
  Real (*sum_exp)(const Real* x, Index count, Real shift, Real* exps);  // of x - shift; exps may be null or x
  void (*scale_and_shift)(Real* x, Index count, Real scale, Real shift);
  Real (*sum)(const Real* x, Index count);
  Real (*dot)(const Real* x, const Real* y, Index count);
  void (*add_scaled)(const Real* from, Real scale, Real* to, Index count);

  // Returns whether the new weights are finite.
  bool (*update)(const Update& update, ParameterSlice slice, UpdateFactors factors, Real gradient_factor);

  // An analog tile's operations, for one example or a block of rows.
  void (*drive_inputs)(const TileRead& read, Index example);
  void (*sense_outputs)(const TileRead& read, Index example);
  void (*draw_trains)(const PulsedUpdate& update, Index example, Real* d_workspace);
  void (*send_pulses)(const PulsedUpdate& update, Index first_row, Index end_row);
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

// Whether an x86-64 CPU has PREFETCHW. Haswell lacks it, so only the AVX-512 kernels can take it for granted.
extern const bool has_prefetchw;

struct PackedKernels;

// Sets of one vector width differ only in the kernels of packed weights.
struct InstructionSet {
  std::string_view name;
  const Kernels* kernels;
  const PackedKernels* packed;
};

// Those that this CPU can run, the best last.
std::span<const InstructionSet> instruction_sets();

// The best, or the one that the environment variable WEFT_ISA names.
const InstructionSet& instruction_set();

// For tests, which try each in turn.
void use_instruction_set(const InstructionSet& set);

inline const Kernels& kernels() { return *instruction_set().kernels; }

}  // namespace weft
