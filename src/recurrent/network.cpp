// A whole pass of training through an LSTM encoder-decoder.
#include "recurrent/network.h"

namespace weft {

DeviceSpan<const Outcome> RecurrentNetwork::train(const SourceBatch& sources, const TargetBatch& targets,
                                                  double dropout, StepView state, ParameterValues& d) {
  const NetworkShape& shape = network_.shape;
  const Pass pass{Precision::fast, dropout, state};
  const Index rows = targets.side.packing.size();
  const StatesOfLayers start = decoder_.start(targets.side.firsts.size());
  const SourceMemory memory = shape.sources > 0 ? encoder_.begin(sources) : SourceMemory();
  const Matrix dout = dout_room_(rows, shape.size);
  const DeviceSpan<Outcome> outcomes = outcome_room_(rows);

  // All that waits for nothing goes beside the chains of small steps, which leave a card half idle.
  StatesOfLayers dstart;
  side_by_side(
      [&] {
        if (shape.sources > 0) encoder_.forward(pass, start);
      },
      [&] {
        decoder_.begin(targets.side, memory, pass);
        dstart = decoder_.begin_backward(dout);
        // A tied output layer sets the gradient of all the table but its last row, which is that of <s>.
        const Index first_unset = shape.tie ? network_.output.words() : 0;
        const Parameter table = network_.decoder.table;
        fill_zero(d[table].rows(first_unset, table.rows - first_unset).span());
      });
  ConstMatrix out;
  MemoryGradients dmemory;
  side_by_side([&] { out = decoder_.forward(); },
               [&] {
                 if (shape.sources > 0) dmemory = encoder_.begin_backward(d);
               });

  const auto find_dmemory = [&] {
    if (shape.attends()) decoder_.attention().give_to_memory(targets.rows_of_lines, dmemory);
  };
  output_->train(network_.values, out, targets.targets, state, outcomes, dout, d, [&] {
    decoder_.backward(d, [&] {
      if (shape.sources > 0) encoder_.backward(dstart, find_dmemory, d);
    });
  });
  decoder_.add_table_gradient(d);
  return outcomes;
}

}  // namespace weft
