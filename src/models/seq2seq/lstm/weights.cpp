// The parameters of an LSTM encoder-decoder.
#include "models/seq2seq/lstm/weights.h"

#include <cmath>

#include "backend/elementwise.h"
#include "base/strings.h"

namespace weft {
namespace {

using Role = Layout::Role;
constexpr Index lstm_gates = LstmCell::gate_count;

LstmWeights declare_lstm(Layout& layout, const std::string& name, const std::string& part, Index inputs,
                         Index size, bool is_reversed) {
  constexpr Index gates = lstm_gates;
  return {layout.add(name + ".input", gates * size, inputs, Role::weight, {part}, gates),
          layout.add(name + ".recurrent", gates * size, size, Role::weight, {part}, gates),
          layout.add(name + ".bias", 1, gates * size, Role::bias, {part}, gates), is_reversed};
}

StackWeights declare_stack(Layout& layout, const NetworkShape& shape, int side, Id words) {
  const bool is_target = side == shape.sources;
  const std::string name = side_name(side, shape.sources);
  const Names parts = !is_target  ? Names{"source-vectors"}
                      : shape.tie ? Names{"target-vectors", "output"}
                                  : Names{"target-vectors"};
  StackWeights stack{layout.add("vectors." + name, words, shape.size, Role::embedding, parts),
                     {},
                     static_cast<size_t>(side * (shape.layers + 1))};
  for (int layer = 0; layer < shape.layers; ++layer) {
    std::vector<LstmWeights>& directions = stack.layers.emplace_back();
    if (is_target) {
      directions = {
          declare_lstm(layout, fmt::format("decoder.{}", layer), "decoder", shape.size, shape.size, false)};
      continue;
    }
    const auto add = [&](const char* direction, Index size, bool is_reversed) {
      directions.push_back(declare_lstm(layout, fmt::format("encoder.{}.{}.{}", name, layer, direction),
                                        "encoder", shape.size, size, is_reversed));
    };
    if (shape.encoder == EncoderKind::bi) add("forward", shape.size / 2, false);
    add("backward", shape.encoder == EncoderKind::bi ? shape.size / 2 : shape.size, true);
  }
  return stack;
}

std::vector<StackWeights> declare_encoders(Layout& layout, const NetworkShape& shape,
                                           const std::vector<Id>& words) {
  std::vector<StackWeights> encoders(shape.sources);
  for (int side = 0; side < shape.sources; ++side)
    encoders[side] = declare_stack(layout, shape, side, words[side]);
  return encoders;
}

std::vector<CombinerWeights> declare_combiners(Layout& layout, const NetworkShape& shape) {
  std::vector<CombinerWeights> combiners(shape.sources > 0 ? shape.layers : 0);
  if (shape.combiner == CombinerKind::copy) return combiners;
  const bool has_gates = shape.combiner == CombinerKind::child_sum;
  const Index size = shape.size, gates = has_gates ? ChildSumCell::first_forget : 1;
  for (size_t layer = 0; layer < combiners.size(); ++layer) {
    const auto add = [&](const std::string& name, Index blocks, Role role) {
      return layout.add(fmt::format("combiner.{}.{}", layer, name), role == Role::bias ? 1 : blocks * size,
                        role == Role::bias ? blocks * size : size, role, {"combiner"}, blocks);
    };
    CombinerWeights& own = combiners[layer];
    for (int side = 0; side < shape.sources; ++side) {
      const std::string name = side_name(side, shape.sources);
      own.of_source.push_back(add(name, gates, Role::weight));
      if (has_gates) own.forget_of_source.push_back(add("forget." + name, 1, Role::weight));
    }
    own.bias = add("bias", gates, Role::bias);
    if (has_gates) own.forget_bias = add("forget.bias", 1, Role::bias);
  }
  return combiners;
}

AttentionWeights declare_attention(Layout& layout, const NetworkShape& shape) {
  AttentionWeights own;
  if (!shape.attends()) return own;
  const Index size = shape.size, sources = shape.sources;
  const Names part = {"attention"};
  for (int side = 0; side < sources; ++side)
    own.keys.push_back(
        layout.add("attention.keys." + side_name(side, shape.sources), size, size, Role::weight, part));
  if (shape.attention == AttentionKind::local) {
    own.position = layout.add("attention.pointers", sources * size, size, Role::weight, part, sources);
    own.position_vector = layout.add("attention.aims", sources, size, Role::weight, part, sources);
  }
  own.merge = layout.add("attention.merge", size, (1 + sources) * size, Role::weight, part);
  own.bias = layout.add("attention.bias", 1, size, Role::bias, part);
  return own;
}

}  // namespace

RecurrentWeights::RecurrentWeights(const NetworkShape& network_shape, const std::vector<Id>& words,
                                   std::vector<Id> class_starts)
    : NetworkWeights(network_shape),
      encoders(declare_encoders(layout, shape, words)),
      combiners(declare_combiners(layout, shape)),
      decoder(declare_stack(layout, shape, shape.sources, words.back())),
      feed(shape.feeds() ? layout.add("decoder.0.feed", lstm_gates * shape.size, shape.size, Role::weight,
                                      {"decoder"}, lstm_gates)
                         : Parameter()),
      attention(declare_attention(layout, shape)),
      output(layout, shape.output, shape.size, std::move(class_starts),
             shape.tie ? std::optional(decoder.embedding) : std::nullopt) {}

void RecurrentWeights::initialize(double range, double forget_bias, std::uint64_t key) {
  values = ParameterValues(layout, "the weights");
  for (const Layout::Entry& entry : layout.entries())
    fill_uniform(values[entry.place], static_cast<float>(range), random_bits(key, entry.place.offset));

  const auto set_forget_bias = [&](Vector gate) {
    upload(std::vector(gate.size(), static_cast<Real>(forget_bias)), gate);
  };
  if (shape.output == OutputKind::nce) {
    const auto uniform = static_cast<Real>(-std::log(output.words()));
    upload(std::vector(output.words(), uniform), values.vector(output.bias));
  }
  for (const CombinerWeights& combiner : combiners) set_forget_bias(values.vector(combiner.forget_bias));
  for (int side = 0; side <= shape.sources; ++side) {
    for (const std::vector<LstmWeights>& layer : stack_of(side).layers) {
      for (const LstmWeights& lstm : layer)
        set_forget_bias(values.vector(lstm.bias).part(LstmCell::forget * lstm.size(), lstm.size()));
    }
  }
}

void RecurrentWeights::pack(ComputeType type) {
  for (int side = 0; side <= shape.sources; ++side) {
    for (const std::vector<LstmWeights>& layer : stack_of(side).layers) {
      for (const LstmWeights& lstm : layer) {
        values.pack(lstm.input, type);
        values.pack(lstm.recurrent, type);
      }
    }
  }
  for (const Parameter key : attention.keys) values.pack(key, type);
  if (shape.attends()) values.pack(attention.merge, type);
  if (shape.feeds()) values.pack(feed, type);
  output.pack(values, type);
}

}  // namespace weft
