// The full softmax.
#include "nn/full_softmax.h"

#include "nn/logits.h"

namespace weft {

void FullSoftmax::score(const ParameterValues& w, ConstMatrix h, Ids targets, DeviceSpan<Outcome> outcomes) {
  softmax_loss({logits(h, w[p_.weight], scores_, Precision::exact), w.vector(p_.bias), targets}, outcomes);
}

ConstMatrix FullSoftmax::score_all(const ParameterValues& w, ConstMatrix h) {
  const Matrix z = logits(h, w[p_.weight], scores_, Precision::exact);
  log_softmax(z, w.vector(p_.bias), starts_.span(), {});
  return z;
}

void FullSoftmax::train(const ParameterValues& w, ConstMatrix h, Ids targets, StepView,
                        DeviceSpan<Outcome> outcomes, Matrix dh, ParameterValues& d) {
  const Matrix z = logits(h, w[p_.weight], scores_, Precision::fast);
  softmax_loss({.scores = z,
                .bias = w.vector(p_.bias),
                .targets = targets,
                .self_normalization = self_normalization_,
                .wants_gradient = true},
               outcomes);
  logits_backward(h, w[p_.weight], z, dh, d[p_.weight], d.vector(p_.bias));
}

}  // namespace weft
