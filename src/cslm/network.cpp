// The passes through a continuous-space language model.
#include "cslm/network.h"

namespace weft {

Network::Network(const CslmModel& model, const OutputTraining& training, Index first_row)
    : model_(model),
      output_(make_output_layer(model.output, training)),
      values_(model.layers.size() + 1),
      gradients_(model.layers.size() + 1),
      first_row_(first_row) {}

Index Network::columns(size_t level) const {
  return level > 0 ? model_.layers[level - 1].outputs()
                   : model_.architecture.width() * model_.architecture.size;
}

void Network::round_weights() {
  std::vector all = {output_->weight_to_round(model_.weights)};
  for (const Dense& layer : model_.layers) all.push_back(layer.weight_to_round(model_.weights));
  update_twins(all);
}

void Network::train(Ids contexts, Ids targets, double dropout, StepView state, DeviceSpan<Outcome> outcomes,
                    ParameterValues& d) {
  const size_t top = model_.layers.size();
  const auto clear_table = [&] {
    // A tied output layer sets the gradient of all the table but its last row, which is that of <s>.
    const Index first_unset = model_.architecture.tie ? model_.output.words() : 0;
    fill_zero(d[model_.table].rows(first_unset, model_.table.rows - first_unset).span());
  };
  forward(contexts, dropout, state, Precision::fast);
  side_by_side(
      [&] {
        output_->train(model_.weights, x(top), targets, state, outcomes, dx(top), d,
                       [&] { backward(top, dropout, state, d); });
      },
      clear_table);
  scatter_rows(dx(0), contexts, d[model_.table], {dropout, state, 0, first_row_});
}

ConstMatrix Network::forward(Ids contexts, double dropout, StepView state, Precision precision) {
  rows_ = contexts.size() / model_.architecture.width();
  precision_ = precision;
  gather_rows(model_.weights[model_.table], contexts, x(0), {dropout, state, 0, first_row_});
  for (size_t i = 0; i < model_.layers.size(); ++i)
    model_.layers[i].forward(model_.weights, x(i), x(i + 1), {dropout, state, i + 1, first_row_}, precision,
                             state);
  return x(model_.layers.size());
}

void Network::backward(size_t level, double dropout, StepView state, ParameterValues& d) {
  if (level == 0) return;
  const size_t below = level - 1;
  model_.layers[below].backward(model_.weights, x(below), x(level), {dropout, state, level, first_row_},
                                dx(level), dx(below), d, [&] { backward(below, dropout, state, d); });
}

}  // namespace weft
