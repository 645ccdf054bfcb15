// The full softmax.
#include "nn/full_softmax.h"

namespace weft {

void FullSoftmax::score(const ParameterValues& w, ConstMatrix h, Ids targets, DeviceSpan<Outcome> outcomes) {
  softmax_loss(
      {linear(h, w[p_.weight], scores_(h.rows(), p_.words()), Precision::exact), w.vector(p_.bias), targets},
      outcomes);
}

ConstMatrix FullSoftmax::score_all(const ParameterValues& w, ConstMatrix h) {
  const Matrix z = linear(h, w[p_.weight], scores_(h.rows(), p_.words()), Precision::exact);
  log_softmax(z, w.vector(p_.bias), starts_.span(), {});
  return z;
}

void FullSoftmax::train(const ParameterValues& w, ConstMatrix h, Ids targets, StepView,
                        DeviceSpan<Outcome> outcomes, Matrix dh, ParameterValues& d, const GoOn& go_on) {
  const Matrix z = linear(h, w[p_.weight], scores_(h.rows(), p_.words()), Precision::fast);
  softmax_loss({.scores = z,
                .bias = w.vector(p_.bias),
                .targets = targets,
                .self_normalization = self_normalization_,
                .wants_gradient = true,
                .smoothing = smoothing_},
               outcomes);
  linear_backward(h, w[p_.weight], z, dh, d[p_.weight], d.vector(p_.bias), go_on);
}

}  // namespace weft
