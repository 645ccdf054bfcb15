// The encoders of all sources.
#include "models/seq2seq/lstm/encoder.h"

namespace weft {

Encoder::Encoder(const RecurrentWeights& network)
    : network_(network),
      key_weight_buffers_(network.attention.keys.size()),
      x_buffers_(key_weight_buffers_.size()),
      key_weights_(key_weight_buffers_.size()) {
  for (const StackWeights& stack : network.encoders) stacks_.emplace_back(stack, network.values);
  for (size_t layer = 0; layer < network.combiners.size(); ++layer) combiners_.emplace_back(network, layer);
}

SourceMemory Encoder::begin(const SourceBatch& batch, DType dtype, MemoryBuffers& buffers) {
  const NetworkShape& shape = network_.shape;
  batch_ = &batch;
  values_ = buffers.values(batch.rows(), shape.size, dtype);
  if (shape.attends()) keys_ = buffers.keys(batch.rows(), shape.size, dtype);
  finals_ = LayerStates::in(final_buffer_, batch.lines(), shape.layers, Index{shape.sources} * shape.size);
  return {values_, keys_, shape.sources, batch.width, batch.lengths, batch.places};
}

void Encoder::forward(const Pass& pass, LayerStates start) {
  const NetworkShape& shape = network_.shape;
  const SourceBatch& batch = *batch_;
  start_ = start;
  fork_join(stacks_.size(), [&](size_t k) {
    stacks_[k].begin(batch.sides[k], pass, {}, batch.rows_of(k).of(values_));
    stacks_[k].forward();
    stacks_[k].gather_finals(finals_.part(k, shape.size));
  });
  fork_join(
      [&] {
        fork_join(combiners_.size(), [&](size_t layer) {
          combiners_[layer].forward(finals_[layer], start[layer], pass.precision);
        });
      },
      [&] {
        fork_join(key_weights_.size(), [&](size_t k) {
          const RowRange rows = batch.rows_of(k);
          const Parameter weight = network_.attention.keys[k];
          key_weights_[k] = key_weight_buffers_[k].cast(network_.values[weight], pass.dtype);
          if (network_.values.packed(weight) != nullptr) {
            linear(rows.of(values_), network_.values, weight, rows.of(keys_).fp32(), x_buffers_[k]);
          } else {
            linear(rows.of(values_), key_weights_[k], rows.of(keys_), pass.precision);
          }
        });
      });
}

MemoryGradients Encoder::begin_backward(ParameterValues& d) {
  if (network_.shape.attends()) {
    dmemory_ = {dvalue_buffer_(values_.rows(), values_.columns()),
                dkey_buffer_(values_.rows(), values_.columns(), values_.dtype())};
    fill_zero(dmemory_.dvalues.span());
    fill_zero(dmemory_.dkeys.span());
  }
  for (size_t k = 0; k < stacks_.size(); ++k) {
    stacks_[k].begin_backward(batch_->rows_of(k).of(dmemory_.dvalues), {});
    fill_zero(d.vector(network_.encoders[k].embedding));
  }
  return dmemory_;
}

void Encoder::combiners_backward(LayerStates dstart, ParameterValues& d) {
  const NetworkShape& shape = network_.shape;
  const LayerStates dfinals = LayerStates::in(dfinal_buffer_, batch_->lines(), shape.layers, finals_.size);
  fork_join(combiners_.size(), [&](size_t layer) {
    combiners_[layer].backward(finals_[layer], start_[layer], dstart[layer], dfinals[layer], d);
  });
  fork_join(stacks_.size(), [&](size_t k) { stacks_[k].finals_backward(dfinals.part(k, shape.size)); });
}

// keys = values Wa', so dvalues += dkeys Wa and dWa = dkeys' values.
void Encoder::keys_backward(ParameterValues& d) {
  fork_join(key_weights_.size(), [&](size_t k) {
    const RowRange rows = batch_->rows_of(k);
    const ConstAnyMatrix dkeys = rows.of(dmemory_.dkeys);
    matmul(dkeys, key_weights_[k], rows.of(dmemory_.dvalues), Precision::mixed, Write::accumulate);
    fork_stream([&] {
      matmul(transposed(dkeys), rows.of(values_), d[network_.attention.keys[k]], Precision::mixed);
    });
  });
}

void Encoder::stacks_backward(ParameterValues& d) {
  fork_join(stacks_.size(), [&](size_t k) {
    stacks_[k].backward(d);
    stacks_[k].embedding_backward(d);
  });
}

}  // namespace weft
