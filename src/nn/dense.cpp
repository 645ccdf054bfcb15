// The dense layer.
#include "nn/dense.h"

namespace weft {

Dense::Dense(Layout& layout, const std::string& name, const std::string& part, Index inputs, Index outputs,
             Activation f)
    : weight_(layout.add(name + ".weight", outputs, inputs, Layout::Role::weight, {part})),
      bias_(layout.add(name + ".bias", 1, outputs, Layout::Role::bias, {part})),
      activation_(f),
      projection_(std::make_shared<Projection>(weight_)) {}

void Dense::forward(const ParameterValues& w, ConstMatrix x, Matrix y, Dropout dropout, Precision precision,
                    StepView state) const {
  projection_->forward(w, x, y, precision, state);
  activate(y, w.vector(bias_), activation_, dropout);
}

void Dense::backward(const ParameterValues& w, ConstMatrix x, ConstMatrix y, Dropout dropout, Matrix dy,
                     Matrix dx, ParameterValues& d, const GoOn& go_on) const {
  // dz = dy f'(y);  db = sum of dz's rows. With a twin that sum is cheap, and need not hold up the way back.
  const Vector db = d.vector(bias_);
  activate_backward(y, dy, activation_, dropout, dy.has_twin() ? Vector() : db);
  projection_->backward(w, x, dy, dx, d, dy.has_twin() ? db : Vector(), go_on);
}

}  // namespace weft
