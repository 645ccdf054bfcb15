// Sampling on the CPU.
#include "backend/sampling.h"

#include <functional>

#include "backend/cpu/work.h"

namespace weft {

void sample_columns(const ColumnSampling& op, DeviceSpan<Id> drawn) {
  struct Weights : std::vector<Real> {};
  const Index columns = op.scores.columns();
  const std::vector<Real> none(op.bans.size() > 0 ? 0 : columns);
  const Real* const bans = none.empty() ? op.bans.raw() : none.data();
  for_each_row(drawn.size(), columns, [&](Index row) {
    Weights& weights = thread_workspace<Weights>();
    weights.assign(op.scores.raw(row), op.scores.raw(row) + columns);
    for (Index i = 0; op.are_probabilities && i < columns; ++i) weights[i] = std::log(weights[i]);
    const Real most = kernels().add_and_find_max(bans, weights.data(), columns);
    const auto sharpness = static_cast<Real>(1 / op.sampling.temperature);
    kernels().scale_and_shift(weights.data(), columns, 1, -most);
    kernels().scale_and_shift(weights.data(), columns, sharpness, 0);
    kernels().sum_exp(weights.data(), columns, 0, weights.data());
    const Index winner = run_race<Real>(weights, std::identity(), op.sampling.top_p, op.keys.raw()[row]);
    drawn.raw()[row] = std::isfinite(most) ? static_cast<Id>(winner) : no_word;
  });
}

}  // namespace weft
