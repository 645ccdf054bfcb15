// The full softmax.
#include "nn/full_softmax.h"

namespace weft {

void FullSoftmax::score(const ParameterValues& w, ConstMatrix h, Ids targets, DeviceSpan<Outcome> outcomes) {
  softmax_loss({project(w, h, Precision::exact), w.vector(p_.bias), targets}, outcomes);
}

ConstMatrix FullSoftmax::score_all(const ParameterValues& w, ConstMatrix h) {
  const Matrix z = project(w, h, Precision::exact);
  log_softmax(z, w.vector(p_.bias), starts_.span(), {});
  return z;
}

void FullSoftmax::train(const ParameterValues& w, ConstMatrix h, Ids targets, StepView state,
                        DeviceSpan<Outcome> outcomes, Matrix dh, ParameterValues& d, const GoOn& go_on) {
  const Matrix z = project(w, h, Precision::fast, state);
  softmax_loss({.scores = z,
                .bias = w.vector(p_.bias),
                .targets = targets,
                .self_normalization = self_normalization_,
                .wants_gradient = true,
                .smoothing = smoothing_},
               outcomes);
  p_.projection->backward(w, h, z, dh, d, d.vector(p_.bias), go_on);
}

}  // namespace weft
