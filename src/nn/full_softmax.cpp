// The full softmax.
#include "nn/full_softmax.h"

namespace weft {

void FullSoftmax::score(const ParameterValues& w, ConstMatrix h, Ids targets, DeviceSpan<Outcome> outcomes) {
  softmax_loss({project(w, h), w.vector(p_.bias), targets}, outcomes);
}

ConstMatrix FullSoftmax::score_all(const ParameterValues& w, ConstMatrix h) {
  const Matrix z = project(w, h);
  log_softmax(z, w.vector(p_.bias), starts_.span(), {});
  return z;
}

void FullSoftmax::train(const ParameterValues& w, ConstMatrix h, Ids targets, StepView state,
                        DeviceSpan<Outcome> outcomes, Matrix dh, ParameterValues& d, const GoOn& go_on) {
  const SoftmaxLoss loss{.scores = scores_(h.rows(), p_.words()),
                         .bias = w.vector(p_.bias),
                         .targets = targets,
                         .self_normalization = self_normalization_,
                         .wants_gradient = true,
                         .smoothing = smoothing_};
  ConstMatrix dz = loss.scores;
  if (p_.projection->is_exact()) {
    dz = softmax_loss_of_product(h, p_.projection->weight(w), loss, outcomes);
  } else {
    p_.projection->forward(w, h, loss.scores, Precision::fast, state);
    softmax_loss(loss, outcomes);
  }
  p_.projection->backward(w, h, dz, dh, d, d.vector(p_.bias), go_on);
}

}  // namespace weft
