// Matrix products on OpenBLAS. It runs on one thread; weft's pool splits each product into blocks.
#include "cpu/product.h"

#include <cblas.h>

#include <limits>

#include "base/messages.h"
#include "compute/host_product.h"
#include "cpu/kernels.h"
#include "cpu/work.h"

namespace weft {
namespace {

bool ignores_threads = false;

bool prepare() {
  prepare_blas();
  if (blas_kernel() == "Prescott" && instruction_sets().size() > 1) {
    warn(
        "OpenBLAS does not know this CPU and uses its slowest kernel; set OPENBLAS_CORETYPE={} to go about "
        "four times as fast",
        instruction_sets().back().name == "avx512" ? "SkylakeX" : "Haswell");
  }
  return true;
}

// A power of two suits most pools. It grows with the root of the work, so that few threads lose little.
Index fixed_block_count(Index shares) {
  constexpr Index most = 64;
  Index blocks = 1;
  while (blocks < most && 2 * blocks * blocks <= shares) blocks *= 2;
  return blocks;
}

// Each block packs its rows of a and its columns of b, so the cheapest grid has the least sum of the two.
// A small product gets fewer blocks than there are threads.
std::pair<Index, Index> choose_block_size(Index rows, Index columns, Index depth) {
  constexpr Index least_work = 1 << 20, multiple = 16;
  const Index shares = std::max<Index>(rows * columns * depth / least_work, 1);
  const Index blocks = ignores_threads ? fixed_block_count(shares) : std::min<Index>(shares, thread_count());
  std::pair<Index, Index> best;
  Index least_cost = std::numeric_limits<Index>::max();
  for (Index down = 1; down <= blocks; ++down) {
    const Index height = round_up(divide_up(rows, down), multiple);
    const Index width = round_up(divide_up(columns, blocks / down), multiple);
    constexpr Index products_per_copy = 24;
    const Index cost = height * width + products_per_copy * (height + width);
    if (cost < std::exchange(least_cost, std::min(cost, least_cost))) best = {height, width};
  }
  return best;
}

}  // namespace

void make_products_ignore_threads() { ignores_threads = true; }

void product_on_this_thread(Operand a, Operand b, Matrix c, Write write) {
  [[maybe_unused]] static const bool is_prepared = prepare();
  const auto side = [](Operand x) { return x.is_transposed ? CblasTrans : CblasNoTrans; };
  const auto n = [](Index size) { return static_cast<blasint>(size); };
  const auto gemm = std::get < std::is_same_v<Real, float> ? 0 : 1 > (std::pair(&cblas_sgemm, &cblas_dgemm));
  gemm(CblasRowMajor, side(a), side(b), n(c.rows()), n(c.columns()), n(a.columns()), 1, a.values.raw(),
       n(a.values.stride()), b.values.raw(), n(b.values.stride()), write == Write::add ? 1 : 0, c.raw(),
       n(c.stride()));
}

void product_in_groups(Index groups, Operand a, Operand b, Matrix c, Precision, Write write) {
  const Index rows = c.rows() / groups;
  for_each_row(groups, rows * c.columns(), [&](Index i) {
    product_on_this_thread(a.group(i, groups), b.group(i, groups), c.rows(i * rows, rows), write);
  });
}

void product(Operand a, Operand b, Matrix c, Precision, Write write) {
  const std::pair<Index, Index> size = choose_block_size(c.rows(), c.columns(), a.columns());
  const Index across = divide_up(c.columns(), size.second);
  for_each_range(divide_up(c.rows(), size.first) * across, 1, [&](Index block, Index) {
    const Index row = block / across * size.first, rows = std::min(size.first, c.rows() - row);
    const Index column = block % across * size.second, columns = std::min(size.second, c.columns() - column);
    product_on_this_thread(a.rows(row, rows), b.columns(column, columns),
                           c.rows(row, rows).columns(column, columns), write);
  });
}

}  // namespace weft
