// What the output layers share.
#include "nn/output_layer.h"

#include <cmath>

#include "nn/class_softmax.h"
#include "nn/nce.h"

namespace weft {

OutputParameters::OutputParameters(Layout& layout, OutputKind output_kind, Index inputs,
                                   std::vector<Id> class_starts, std::optional<Parameter> tied_table)
    : kind(output_kind), starts(std::move(class_starts)) {
  using Role = Layout::Role;
  weight = tied_table ? Parameter{tied_table->offset, words(), inputs}
                      : layout.add("output.weight", words(), inputs, Role::weight, {"output"});
  bias = layout.add("output.bias", 1, words(), Role::bias, {"output"});
  projection = std::make_shared<Projection>(weight);
  if (kind != OutputKind::classes) return;
  class_weight = layout.add("output.class.weight", classes(), inputs, Role::weight, {"output"});
  class_bias = layout.add("output.class.bias", 1, classes(), Role::bias, {"output"});
}

Id OutputParameters::largest_class() const {
  Id largest = 0;
  for (Id k = 0; k < classes(); ++k) largest = std::max(largest, starts[k + 1] - starts[k]);
  return largest;
}

void OutputParameters::start_biases(std::span<const Index> counts, ParameterValues& weights) const {
  const auto mass = [&](Id first, Id end) {
    double total = 0;
    for (Id word = first; word < end; ++word) total += static_cast<double>(std::max<Index>(counts[word], 1));
    return total;
  };
  const double of_all = mass(0, words());
  std::vector<Real> of_words, of_classes;
  for (Id k = 0; k < classes(); ++k) {
    const double of_class = mass(starts[k], starts[k + 1]);
    of_classes.push_back(static_cast<Real>(std::log(of_class / of_all)));
    for (Id word = starts[k]; word < starts[k + 1]; ++word)
      of_words.push_back(static_cast<Real>(std::log(mass(word, word + 1) / of_class)));
  }
  upload(of_words, weights.vector(bias));
  if (kind == OutputKind::classes) upload(of_classes, weights.vector(class_bias));
}

OutputLayer::OutputLayer(const OutputParameters& parameters)
    : p_(parameters), starts_(parameters.starts, "the classes") {}

Vector OutputLayer::score_raw(const ParameterValues& w, ConstMatrix h, Ids targets) {
  const Matrix rows = target_rows_(h.rows(), h.columns());
  const Vector z = raw_scores_.vector(h.rows());
  gather_rows(w[p_.weight], targets, rows);
  gather_rows(as_column(w.vector(p_.bias)), targets, as_column(z));
  add_row_dots(h, rows, z);
  return z;
}

std::unique_ptr<OutputLayer> make_output_layer(const OutputParameters& parameters,
                                               const OutputTraining& training) {
  if (parameters.kind == OutputKind::classes) return std::make_unique<ClassSoftmax>(parameters);
  if (parameters.kind == OutputKind::nce && !training.counts.empty())
    return std::make_unique<Nce>(parameters, training);
  return std::make_unique<FullSoftmax>(parameters, training);
}

}  // namespace weft
