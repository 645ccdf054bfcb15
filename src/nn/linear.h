// Linear layers: z = x W' by itself, and the dense layer y = dropout(f(x W' + b)). x is [batch, in],
// W is [out, in], and z and y are [batch, out].
#pragma once

#include "backend/indexing.h"
#include "base/strings.h"
#include "nn/parameters.h"
#include "nn/scratch.h"

namespace weft {

// Returns z.
template <class T>
MatrixView<T> linear(ConstAnyMatrix x, ConstAnyMatrix weight, MatrixView<T> z, Precision precision) {
  matmul(x, transposed(weight), z, precision);
  return z;
}

// A matmul x W' that goes through the packed copy of W, if there is one.
struct WeightMatmul {
  Matmul plain;
  const PackedParameter* packed;
  Scratch& x_buffer;  // used only where the packed copy takes bf16, so never by the threads that score

  void run() const {
    if (packed == nullptr) return matmul(plain);
    if (plain.c.rows() > 0)
      packed->weight.multiply(x_buffer.cast(plain.a.values, packed->input_dtype), plain.c, plain.write);
  }

  void run(const ElementwiseOp& epilogue) const {
    if (packed == nullptr) return matmul_with_epilogue(plain, epilogue);
    run();
    elementwise(epilogue);
  }
};

// At inference. Returns z.
inline Matrix linear(ConstAnyMatrix x, const ParameterValues& w, Parameter weight, Matrix z,
                     Scratch& x_buffer) {
  WeightMatmul{{x, transposed(w[weight]), z}, w.packed(weight), x_buffer}.run();
  return z;
}

// Sets dW = dz' x and db = the sum of dz's rows on a side stream, which fills the gaps between the small
// kernels of the rest of the pass. Returns the matmul that sets dx = dz W. W and dz may be padded with zeros.
[[nodiscard]] Matmul linear_backward(ConstAnyMatrix x, ConstAnyMatrix weight, ConstAnyMatrix dz, Matrix dx,
                                     Matrix dweight, Vector dbias);

// z = x W' for a weight of the layout; the caller adds the bias. analog/crossbar.h overrides it.
class Projection {
 public:
  explicit Projection(Parameter weight) : weight_(weight) {}
  virtual ~Projection() = default;

  // Whether z is exactly x W', so that a caller may split or precompute it.
  virtual bool is_exact() const { return true; }

  // Whether forward is only a matmul by weight(w, x), so that a caller may fuse it with the next step.
  virtual bool is_plain_matmul(const ParameterValues& w) const {
    return is_exact() && w.packed(weight_) == nullptr;
  }

  // The type that x and dz should have in a training pass that prefers this one.
  DType input_dtype(DType wanted) const {
    return is_exact() ? dtype_for_width(wanted, weight_.columns) : DType::fp32;
  }

  // Casts W for a pass whose x has this type. Every training step calls it, so the copy is never stale.
  void cast_weight(const ParameterValues& w, DType dtype) { cast_ = cast_buffer_.cast(w[weight_], dtype); }

  // W, in the type of x.
  ConstAnyMatrix weight(const ParameterValues& w, ConstAnyMatrix x) const {
    return x.is_bf16() ? cast_ : ConstAnyMatrix(w[weight_]);
  }

  // Sets z. In bf16 it may be widened to a multiple of 8 columns, which become 0. The StepView is empty at
  // inference.
  virtual void forward(const ParameterValues& w, ConstAnyMatrix x, AnyMatrix z, Precision precision,
                       StepView) {
    if (w.packed(weight_) != nullptr) {
      linear(x, w, weight_, z.fp32(), x_buffer_);
    } else {
      linear(x, weight(w, x).rows(0, z.columns()), z, precision);
    }
  }

  // As linear_backward, but sets dx. It follows a forward with a state. x and dz must stay as they are until
  // the step is over.
  virtual void backward(const ParameterValues& w, ConstAnyMatrix x, ConstAnyMatrix dz, Matrix dx,
                        ParameterValues& d, Vector dbias) {
    matmul(linear_backward(x, weight(w, x).rows(0, dz.columns()), dz, dx, d[weight_], dbias));
  }

 protected:
  Parameter weight_;

 private:
  Scratch cast_buffer_, x_buffer_;
  ConstAnyMatrix cast_;
};

inline Names names_of(Activation) { return {"identity", "relu", "tanh", "hardtanh"}; }

class Dense {
 public:
  // Adds NAME.weight and NAME.bias to the layout. `part` is the name by which they can be frozen.
  Dense(Layout& layout, const std::string& name, const std::string& part, Index inputs, Index outputs,
        Activation f)
      : weight_(layout.add(name + ".weight", outputs, inputs, Layout::Role::weight, {part})),
        bias_(layout.add(name + ".bias", 1, outputs, Layout::Role::bias, {part})),
        activation_(f),
        projection_(std::make_shared<Projection>(weight_)) {}

  Index outputs() const { return weight_.rows; }
  Parameter weight() const { return weight_; }

  // y = f(x W' + b), for a caller that has each row of x W' as a sum of rows of a table.
  void activate_sums(const ParameterValues& w, ConstMatrix table, Ids ids, Matrix y) const {
    activate_row_sums(table, ids, w.vector(bias_), activation_, y);
  }

  const Projection& projection() const { return *projection_; }
  void set_projection(std::shared_ptr<Projection> projection) { projection_ = std::move(projection); }

  // As in Projection.
  DType input_dtype(DType wanted) const {
    return projection_->input_dtype(dtype_for_width(wanted, outputs()));
  }
  void cast_weight(const ParameterValues& w, DType dtype) const { projection_->cast_weight(w, dtype); }

  // The StepView is empty at inference.
  void forward(const ParameterValues& w, ConstAnyMatrix x, AnyMatrix y, Dropout dropout, Precision precision,
               StepView state = {}) const;

  // Returns the matmul that sets dx, which the layer below takes as `to_dy` and fuses with its activation.
  // Either is empty if that gradient is already set. Overwrites dy. This layer's gradients in d are set once
  // the caller has joined the streams.
  [[nodiscard]] Matmul backward(const ParameterValues& w, ConstAnyMatrix x, ConstAnyMatrix y, Dropout dropout,
                                Matrix dy, Matrix dx, ParameterValues& d, const Matmul& to_dy) const;

 private:
  Parameter weight_, bias_;
  Activation activation_;
  std::shared_ptr<Projection> projection_;
  mutable Scratch z_buffer_, dz_buffer_;  // used only with bf16, so never by the threads that score
};

}  // namespace weft
