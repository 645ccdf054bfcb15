// The forward and backward passes of a continuous-space language model.
#include "models/cslm/network.h"

#include "backend/indexing.h"

namespace weft {

Network::Network(const CslmModel& model, const OutputTraining& training, Index first_row)
    : model_(model),
      output_(make_output_layer(model.output, training)),
      activations_(model.layers.size() + 1),
      gradients_(model.layers.size() + 1),
      first_row_(first_row) {}

void Network::add_class_inputs() {
  std::vector<Id> classes;
  for (Id k = 0; k < model_.output.classes(); ++k) classes.resize(model_.output.starts[k + 1], k);
  classes.push_back(no_word);  // that of <s>
  input_classes_ = Buffer<Id>(classes, "the classes");
}

void Network::fold_class_inputs(ParameterValues& w) {
  constexpr Index block = 4096;
  const Matrix embedding = w[model_.embedding];
  for (Index first = 0; first < input_classes_.size(); first += block) {
    const RowRange words{first, std::min(block, input_classes_.size() - first)};
    const Matrix class_rows = class_rows_(words.count, embedding.columns());
    gather_rows(w[model_.output.class_weight], words.of(input_classes_.span()), class_rows);
    elementwise(MaskedCopy{class_rows, {}, words.of(embedding), Write::accumulate});
  }
}

// The input type of the layer that reads the level.
DType Network::dtype_of(size_t level) const {
  return level < model_.layers.size() ? model_.layers[level].input_dtype(dtype_)
                                      : output_->input_dtype(dtype_);
}

ConstMatrix Network::encode(Ids contexts) {
  rows_ = contexts.size() / model_.architecture.width();
  dtype_ = DType::fp32;
  gather_rows(model_.weights[model_.embedding], contexts, x(0));
  for (size_t i = 0; i < model_.layers.size(); ++i)
    model_.layers[i].forward(model_.weights, x(i), x(i + 1), {}, Precision::fp32);
  return x(model_.layers.size()).fp32();
}

void Network::train(Ids contexts, Ids targets, double dropout, StepView state, DeviceSpan<TokenLoss> losses,
                    ParameterValues& d, DType dtype, const std::function<void()>& take_batch) {
  const ParameterValues& w = model_.weights;
  const std::vector<Dense>& layers = model_.layers;
  const size_t top = layers.size();
  const auto dropout_of = [&](size_t level) { return Dropout(dropout, state, level, first_row_); };
  rows_ = contexts.size() / model_.architecture.width();
  dtype_ = dtype;

  const ClassRows<const Real> classes{input_classes_.span(), w[model_.output.class_weight]};
  const auto embed = [&] {
    if (take_batch) take_batch();
    gather_rows(w[model_.embedding], contexts, x(0), dropout_of(0), classes);
  };
  const auto cast_layers = [&] {
    for (size_t i = 0; i < top; ++i) layers[i].cast_weight(w, dtype_of(i));
  };
  const auto forward = [&] {
    for (size_t i = 0; i < top; ++i)
      layers[i].forward(w, x(i), x(i + 1), dropout_of(i + 1), Precision::mixed, state);
  };
  const auto prepare_output = [&] {
    output_->cast_weight(w, dtype_of(top));
    // A tied output layer overwrites the embedding's gradient, all but the last row, which is that of <s>.
    const Index first_unset = model_.architecture.tie ? model_.output.words() : 0;
    fill_zero(d[model_.embedding].rows(first_unset, model_.embedding.rows - first_unset).span());
  };
  fork_join(embed, cast_layers);
  fork_join(forward, prepare_output);

  output_->train(w, x(top), targets, state, losses, dx(top), d);
  const auto backward = [&] {
    Matmul to_dx;
    for (size_t i = top; i > 0; --i)
      to_dx = layers[i - 1].backward(w, x(i - 1), x(i), dropout_of(i), dx(i), dx(i - 1), d, to_dx);
    matmul(to_dx);
  };
  // The embedding's gradient adds to the output layer's, and need not wait for those of the other weights.
  fork_join(join_streams, backward);
  scatter_rows(dx(0), contexts, d[model_.embedding], dropout_of(0),
               {classes.of_word, d[model_.output.class_weight]});
  join_streams();
}

}  // namespace weft
