// The dense layer y = dropout(f(x W' + b)), with x [batch, in], W [out, in] and y [batch, out].
#pragma once

#include "base/choices.h"
#include "nn/projection.h"

namespace weft {

inline Names names_of(Activation) { return {"identity", "relu", "tanh", "hardtanh"}; }

class Dense {
 public:
  // Adds NAME.weight and NAME.bias to the layout.
  Dense(Layout& layout, const std::string& name, const std::string& part, Index inputs, Index outputs,
        Activation f);

  Index outputs() const { return weight_.rows; }
  Parameter weight() const { return weight_; }

  // y = f(y + b), for a caller that has x W' from elsewhere.
  void activate_product(const ParameterValues& w, Matrix y) const {
    activate(y, w.vector(bias_), activation_, {});
  }

  const Projection& projection() const { return *projection_; }
  void project_with(std::shared_ptr<Projection> projection) { projection_ = std::move(projection); }

  ConstMatrix weight_to_round(const ParameterValues& w) const { return projection_->weight_to_round(w); }

  // Only training has a state.
  void forward(const ParameterValues& w, ConstMatrix x, Matrix y, Dropout dropout, Precision precision,
               StepView state = {}) const;

  // Sets dx and calls go_on, and meanwhile sets this layer's gradients in d. Overwrites dy with dz.
  void backward(const ParameterValues& w, ConstMatrix x, ConstMatrix y, Dropout dropout, Matrix dy, Matrix dx,
                ParameterValues& d, const GoOn& go_on) const;

 private:
  Parameter weight_, bias_;
  Activation activation_;
  std::shared_ptr<Projection> projection_;
};

}  // namespace weft
