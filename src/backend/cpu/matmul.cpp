// Matmuls on the CPU. No value depends on how c is split into blocks, and so none on the number of threads.
#include "backend/matmul.h"

#include "backend/cpu/packed_kernels.h"
#include "backend/cpu/work.h"
#include "backend/training_precision.h"

namespace weft {
namespace {

struct BlockSize {
  Index rows, columns;
};

// Each block packs its rows of a and its columns of b, so the cheapest grid has the least sum of the two. A
// small matmul uses fewer threads than there are, and a thread with many rows takes several blocks.
BlockSize choose_block_size(const MatmulKernel& kernel, Index rows, Index columns, Index depth) {
  constexpr Index least_work = 1 << 19, fmas_per_copy = 24;
  const Index tasks = std::clamp<Index>(rows * columns * depth / least_work, 1, free_threads());
  BlockSize best{};
  Index least_cost = std::numeric_limits<Index>::max();
  for (Index down = 1; down <= tasks; ++down) {
    const Index blocks = divide_up(divide_up(rows, down), kernel.block_rows);
    const Index height = round_up(divide_up(rows, down * blocks), kernel.row_multiple);
    const Index width = round_up(divide_up(columns, tasks / down), kernel.column_multiple);
    const Index cost = blocks * (height * width + fmas_per_copy * (height + width));
    if (cost < std::exchange(least_cost, std::min(cost, least_cost))) best = {height, width};
  }
  return best;
}

// bf16 pads the depth to a multiple of 32, so it would slow a shallow matmul down.
const MatmulKernel& choose_kernel(Precision precision, Index depth) {
  constexpr Index least_depth = 24;
  const bool rounds = precision == Precision::mixed &&
                      PrecisionScope::current() == TrainingPrecision::bfloat16 && depth >= least_depth;
  const MatmulKernel* const in_bf16 = rounds ? low_precision_kernels().bf16_matmul : nullptr;
  return in_bf16 != nullptr ? *in_bf16 : kernels().matmul;
}

}  // namespace

void matmul(Operand a, Operand b, AnyMatrix c, Precision precision, Write write) {
  if (c.rows() == 0 || c.columns() == 0) return;
  check_dtypes(a, b, c);
  const AsFp32 x(a.values), y(b.values);
  const AsFp32 out(c);
  a.values = x;
  b.values = y;
  if (a.columns() == 0 && write == Write::overwrite) {
    for (Index row = 0; row < out.rows(); ++row) std::fill_n(out.raw(row), out.columns(), 0);
  }
  const MatmulKernel& kernel = choose_kernel(precision, a.columns());
  const BlockSize size = choose_block_size(kernel, out.rows(), out.columns(), a.columns());
  // Blocks are numbered down the columns, so that a thread's blocks share their part of b.
  const Index down = divide_up(out.rows(), size.rows);
  for_each_range(down * divide_up(out.columns(), size.columns), 1, [&](Index block, Index) {
    const Index row = block % down * size.rows, rows = std::min(size.rows, out.rows() - row);
    const Index column = block / down * size.columns;
    const Index columns = std::min(size.columns, out.columns() - column);
    kernel.multiply({a.rows(row, rows), b.columns(column, columns),
                     out.rows(row, rows).columns(column, columns), Precision::fp32, write},
                    panel_workspace(kernel.workspace_size));
  });
}

void batched_matmul(Index groups, Operand a, Operand b, Matrix c, Precision precision, Write write) {
  const Index rows = c.rows() / groups;
  const std::optional<TrainingPrecision> chosen = PrecisionScope::current();
  for_each_row(groups, rows * c.columns(), [&](Index i) {
    const PrecisionScope scope(chosen);
    matmul(a.group(i, groups), b.group(i, groups), c.rows(i * rows, rows), precision, write);
  });
}

}  // namespace weft
