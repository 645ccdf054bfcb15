// Jobs on single units, on the CPU.
#include "compute/units.h"

#include "cpu/kernels.h"
#include "cpu/work.h"

namespace weft {

void for_each_unit(const UnitJob& job) {
  constexpr Index units_per_range = 1 << 12;
  const auto kernel = kernels().units[job.index()];
  std::visit(
      [&](const auto& typed) {
        const ConstMatrix extent = typed.extent();
        for_each_range(extent.rows(), divide_up(units_per_range, extent.columns()),
                       [&](Index first, Index end) { kernel(&typed, first, end); });
      },
      job);
}

void product_then(const MatrixProduct& first, const UnitJob& job) {
  product(first);
  for_each_unit(job);
}

void draw_mask(Dropout dropout, Ids names, Matrix mask) {
  const auto draw = kernels().draw_mask;
  for_each_row(mask.rows(), mask.columns(),
               [&](Index row) { draw(dropout, names.raw()[row], mask.raw(row), mask.columns()); });
}

}  // namespace weft
