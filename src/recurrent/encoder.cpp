// Reads all the sources of a batch.
#include "recurrent/encoder.h"

namespace weft {

Encoder::Encoder(const RecurrentWeights& network)
    : network_(network), key_twins_(network.attention.keys.size()), key_weights_(key_twins_.size()) {
  for (const LstmStack& stack : network.encoders) stacks_.emplace_back(stack, network.values);
  for (size_t layer = 0; layer < network.combiners.size(); ++layer) combiners_.emplace_back(network, layer);
}

SourceMemory Encoder::begin(const SourceBatch& batch, Precision precision) {
  const NetworkShape& shape = network_.shape;
  batch_ = &batch;
  values_ = value_room_(batch.rows(), shape.size, precision);
  if (shape.attends()) keys_ = key_room_(batch.rows(), shape.size, precision);
  finals_ = StatesOfLayers::in(final_room_, batch.lines(), shape.layers, Index{shape.sources} * shape.size);
  return {values_, keys_, shape.sources, batch.width, batch.lengths, batch.places};
}

void Encoder::forward(const Pass& pass, StatesOfLayers start) {
  const NetworkShape& shape = network_.shape;
  const SourceBatch& batch = *batch_;
  start_ = start;
  side_by_side(stacks_.size(), [&](size_t k) {
    stacks_[k].begin(batch.sides[k], pass, {}, batch.rows_of(k).of(values_));
    stacks_[k].forward();
    stacks_[k].gather_states(&LstmRun::finals, finals_.part(k, shape.size));
  });
  side_by_side(
      [&] {
        side_by_side(combiners_.size(), [&](size_t layer) {
          combiners_[layer].forward(finals_[layer], start[layer], pass.precision);
        });
      },
      [&] {
        side_by_side(key_weights_.size(), [&](size_t k) {
          const RowRange rows = batch.rows_of(k);
          key_weights_[k] = key_twins_[k].of(network_.values[network_.attention.keys[k]], pass.precision);
          update_twin(linear(rows.of(values_), key_weights_[k], rows.of(keys_), pass.precision));
        });
      });
}

MemoryGradients Encoder::begin_backward(ParameterValues& d) {
  if (network_.shape.attends()) {
    dmemory_ = {dvalue_room_(values_.rows(), values_.columns()),
                dkey_room_(values_.rows(), values_.columns(), Precision::fast)};
    fill_zero(dmemory_.dvalues.span());
    fill_zero(dmemory_.dkeys.span());
  }
  for (size_t k = 0; k < stacks_.size(); ++k) {
    stacks_[k].begin_backward(batch_->rows_of(k).of(dmemory_.dvalues), {});
    fill_zero(d.vector(network_.encoders[k].table));
  }
  return dmemory_;
}

void Encoder::backward(StatesOfLayers dstart, const GoOn& find_dmemory, ParameterValues& d) {
  const NetworkShape& shape = network_.shape;
  const StatesOfLayers dfinals =
      StatesOfLayers::in(dfinal_room_, batch_->lines(), shape.layers, finals_.size);
  const std::vector<Parameter>& keys = network_.attention.keys;
  side_by_side(
      [&] {
        side_by_side(combiners_.size(), [&](size_t layer) {
          combiners_[layer].backward(finals_[layer], start_[layer], dstart[layer], dfinals[layer], d);
        });
        side_by_side(stacks_.size(),
                     [&](size_t k) { stacks_[k].add_to_finals(dfinals.part(k, shape.size)); });
      },
      [&] {
        find_dmemory();
        side_by_side(keys.size(), [&](size_t k) {
          const RowRange rows = batch_->rows_of(k);
          update_twin(rows.of(dmemory_.dkeys));
          product(rows.of(dmemory_.dkeys), key_weights_[k], rows.of(dmemory_.dvalues), Precision::fast,
                  Write::add);
        });
      });
  side_by_side(
      [&] {
        side_by_side(stacks_.size(),
                     [&](size_t k) { stacks_[k].backward(d, [&] { stacks_[k].add_table_gradient(d); }); });
      },
      [&] {
        for (size_t k = 0; k < keys.size(); ++k) {
          const RowRange rows = batch_->rows_of(k);
          product(transposed(rows.of(dmemory_.dkeys)), rows.of(values_), d[keys[k]], Precision::fast);
        }
      });
}

}  // namespace weft
