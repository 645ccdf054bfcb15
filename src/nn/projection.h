// The product z = x W' of a layer, whether W lies in memory or on devices. What follows it adds the bias.
#pragma once

#include "nn/linear.h"
#include "nn/parameters.h"
#include "nn/scratch.h"

namespace weft {

// This one is digital: it leaves the gradient of W to the optimizer. See Crossbar for the other.
class Projection {
 public:
  explicit Projection(Parameter weight) : weight_(weight) {}
  virtual ~Projection() = default;

  // Whether z is the plain product with w[weight], so that a caller may take it apart or work it out ahead.
  virtual bool is_exact() const { return true; }

  // Returns W with a twin, if that is of use. From now on, training must update it before each forward.
  ConstMatrix weight_to_round(const ParameterValues& w) {
    is_rounded_ = is_exact();
    return weight(w);
  }

  ConstMatrix weight(const ParameterValues& w) {
    return is_rounded_ ? twin_.add_to(w[weight_], Precision::fast) : w[weight_];
  }

  // Returns z. Only training has a state.
  virtual Matrix forward(const ParameterValues& w, ConstMatrix x, Matrix z, Precision precision, StepView) {
    return linear(x, weight(w), z, precision);
  }

  // As linear_backward, after a forward with a state. x and dz must stay as they are until the step is over.
  virtual void backward(const ParameterValues& w, ConstMatrix x, ConstMatrix dz, Matrix dx,
                        ParameterValues& d, Vector dbias, const GoOn& go_on) {
    linear_backward(x, weight(w), dz, dx, d[weight_], dbias, go_on);
  }

 protected:
  Parameter weight_;

 private:
  Twin twin_;
  bool is_rounded_ = false;
};

}  // namespace weft
