// Softmaxes on the CPU. A row stays in the cache through all its passes.
#include "compute/softmax.h"

#include <numeric>
#include <vector>

#include "compute/product.h"
#include "cpu/kernels.h"
#include "cpu/work.h"

namespace weft {
namespace {

struct SoftmaxRow {
  Real* z;
  const Real* bias;
  Index count;
};

Outcome row_loss(const Kernels& kernel, SoftmaxRow row, Index target, bool wants_gradient,
                 Real self_normalization, Real smoothing = 0) {
  const Real highest = kernel.add_and_find_max(row.bias, row.z, row.count), score = row.z[target];
  const bool missed = score < highest || std::find(row.z, row.z + target, highest) != row.z + target;
  const Real even_share = smoothing / static_cast<Real>(row.count);
  const Real aim =
      smoothing > 0 ? (1 - smoothing) * score + even_share * kernel.sum(row.z, row.count) : score;
  const Real sum = kernel.sum_exp(row.z, row.count, highest, wants_gradient ? row.z : nullptr);
  const Real log_sum = std::log(sum), log_normalizer = highest + log_sum;
  if (wants_gradient) {
    kernel.scale_and_shift(row.z, row.count, (1 + 2 * self_normalization * log_normalizer) / sum,
                           -even_share);
    row.z[target] -= 1 - smoothing;
  }
  return {log_sum - (aim - highest), log_normalizer, 1, missed ? 1 : 0};
}

// The rows of the batch, sorted by their target's class. Those of class k are rows[starts[k] .. starts[k +
// 1]).
struct Groups {
  std::vector<Index> starts, rows;

  void sort(const WithinClassLoss& job) {
    const auto for_each_example = [&](const auto& body) {
      for (Index row = 0; row < job.hidden.rows(); ++row) {
        if (const Id target = job.targets.raw()[row]; target != no_word)
          body(row, job.classes.of_word.raw()[target]);
      }
    };
    starts.assign(job.classes.starts.size() + 1, 0);
    rows.resize(job.hidden.rows());
    for_each_example([&](Index, Id group) { ++starts[group + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for_each_example([&](Index row, Id group) { rows[starts[group + 1]++] = row; });
  }
};

// The examples of one class make three small products with that class's rows of the weight.
void class_loss(const Kernels& kernel, const WithinClassLoss& job, const Groups& groups, Index group,
                Outcome* outcomes) {
  const Id first = job.classes.starts.raw()[group], words = job.classes.starts.raw()[group + 1] - first;
  const Index* const rows = groups.rows.data() + groups.starts[group];
  const Index count = groups.starts[group + 1] - groups.starts[group], size = job.hidden.columns();
  if (job.wants_gradient()) std::fill_n(job.dbias.raw() + first, words, 0);
  if (count == 0) {
    for (Id word = first; job.wants_gradient() && word < first + words; ++word)
      std::fill_n(job.dweight.raw(word), size, 0);
    return;
  }

  thread_local std::vector<Real> packed;
  packed.resize(std::max<size_t>(packed.size(), count * size));
  const Matrix h({packed.data(), 0}, count, size, size);
  const Matrix z({job.scratch.raw(groups.starts[group]), 0}, count, words, words);
  const ConstMatrix weight = job.weight.rows(first, words);
  for (Index i = 0; i < count; ++i) std::copy_n(job.hidden.raw(rows[i]), size, h.raw(i));
  product(h, transposed(weight), z, Precision::exact);
  for (Index i = 0; i < count; ++i) {
    outcomes[rows[i]].loss += row_loss(kernel, {z.raw(i), job.bias.raw() + first, words},
                                       job.targets.raw()[rows[i]] - first, job.wants_gradient(), 0)
                                  .loss;
  }
  if (!job.wants_gradient()) return;

  product(transposed(z), h, job.dweight.rows(first, words), Precision::exact);
  const Matrix dh = h;
  product(z, weight, dh, Precision::exact);
  for (Index i = 0; i < count; ++i) {
    kernel.add(dh.raw(i), job.dhidden.raw(rows[i]), size);
    kernel.add(z.raw(i), job.dbias.raw() + first, words);
  }
}

}  // namespace

void softmax_loss(const SoftmaxLoss& job, DeviceSpan<Outcome> outcomes) {
  const Kernels& kernel = kernels();
  const Index columns = job.scores.columns();
  for_each_row(job.scores.rows(), columns, [&](Index row) {
    const Id target = job.targets.raw()[row];
    if (target == no_word) {
      outcomes.raw()[row] = {};
      std::fill_n(job.scores.raw(row), columns, 0);
      return;
    }
    outcomes.raw()[row] = row_loss(kernel, {job.scores.raw(row), job.bias.raw(), columns},
                                   job.column_of.size() > 0 ? job.column_of.raw()[target] : target,
                                   job.wants_gradient, job.self_normalization, job.smoothing);
  });
}

ConstMatrix softmax_loss_of_product(ConstMatrix h, ConstMatrix weight, const SoftmaxLoss& job,
                                    DeviceSpan<Outcome> outcomes) {
  product(h, transposed(weight), job.scores, Precision::fast);
  softmax_loss(job, outcomes);
  return job.scores;
}

void within_class_loss(const WithinClassLoss& job, DeviceSpan<Outcome> outcomes) {
  const Kernels& kernel = kernels();
  thread_local Groups of_this_thread;  // which keeps its memory from step to step
  Groups& groups = of_this_thread;
  groups.sort(job);
  for_each_range(job.classes.starts.size() - 1, 1,
                 [&](Index group, Index) { class_loss(kernel, job, groups, group, outcomes.raw()); });
}

void log_softmax(Matrix scores, ConstVector bias, Ids starts, ConstMatrix offsets) {
  const Kernels& kernel = kernels();
  for_each_row(scores.rows(), scores.columns(), [&](Index row) {
    for (Index range = 0; range + 1 < starts.size(); ++range) {
      const Id first = starts.raw()[range], count = starts.raw()[range + 1] - first;
      Real* const z = scores.raw(row) + first;
      const Real highest = kernel.add_and_find_max(bias.raw() + first, z, count);
      const Real log_normalizer = highest + std::log(kernel.sum_exp(z, count, highest, nullptr));
      kernel.scale_and_shift(z, count, 1,
                             (offsets.rows() > 0 ? offsets.raw(row)[range] : 0) - log_normalizer);
    }
  });
}

}  // namespace weft
