// The passes through a continuous-space language model.
#include "cslm/network.h"

namespace weft {

Network::Network(const CslmModel& model, const OutputTraining& training)
    : model_(model),
      output_(make_output_layer(model.output, training)),
      values_(model.layers.size() + 1),
      gradients_(model.layers.size() + 1) {}

Index Network::columns(size_t level) const {
  return level > 0 ? model_.layers[level - 1].outputs()
                   : model_.architecture.width() * model_.architecture.size;
}

void Network::train(Ids contexts, Ids targets, double dropout, StepView state, DeviceSpan<Outcome> outcomes,
                    ParameterValues& d) {
  // A tied output layer sets the gradient of all the table but its last row, which is that of <s>.
  const Index first_unset = model_.architecture.tie ? model_.output.words() : 0;
  fill_zero(d[model_.table].rows(first_unset, model_.table.rows - first_unset).span());

  const ConstMatrix h = forward(contexts, dropout, state, Precision::fast);
  output_->train(model_.weights, h, targets, state, outcomes, dx(model_.layers.size()), d);
  backward(contexts, dropout, state, d);
}

ConstMatrix Network::forward(Ids contexts, double dropout, StepView state, Precision precision) {
  rows_ = contexts.size() / model_.architecture.width();
  gather_rows(model_.weights[model_.table], contexts, x(0));
  drop(x(0), {dropout, state, 0});
  for (size_t i = 0; i < model_.layers.size(); ++i)
    model_.layers[i].forward(model_.weights, x(i), x(i + 1), {dropout, state, i + 1}, precision);
  return x(model_.layers.size());
}

void Network::backward(Ids contexts, double dropout, StepView state, ParameterValues& d) {
  for (size_t i = model_.layers.size(); i-- > 0;)
    model_.layers[i].backward(model_.weights, x(i), x(i + 1), {dropout, state, i + 1}, dx(i + 1), dx(i), d);
  drop(dx(0), {dropout, state, 0});
  scatter_rows(dx(0), contexts, d[model_.table]);
}

}  // namespace weft
