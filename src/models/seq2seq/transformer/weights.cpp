// The parameters of a Transformer encoder-decoder. The size is a multiple of the layout's alignment, so
// entries follow each other without gaps.
#include "models/seq2seq/transformer/weights.h"

#include <cmath>

#include "backend/update.h"
#include "base/strings.h"

namespace weft {
namespace {

static_assert(NetworkShape::head_size % ParameterSlice::alignment == 0);

// All that has been added to the layout from `offset` on.
Parameter added_since(const Layout& layout, Index offset, Index columns) {
  return {offset, (layout.size() - offset) / columns, columns};
}

TransformerStack declare_blocks(Layout& layout, const NetworkShape& shape, const std::string& name,
                                bool has_cross_attention) {
  const Index size = shape.size, hidden = shape.hidden, first_gain = layout.size();
  TransformerStack stack;
  stack.layers.resize(shape.layers);
  const auto add_gain = [&](const std::string& of, const std::string& part) {
    return layout.add(fmt::format("{}.{}norm", name, of), 1, size, Layout::Role::gain, {part});
  };
  for (int i = 0; i < shape.layers; ++i) {
    TransformerLayer& layer = stack.layers[i];
    layer.attention_norm = add_gain(fmt::format("{}.attention.", i), name);
    if (has_cross_attention) layer.cross_norm = add_gain(fmt::format("{}.cross.", i), "attention");
    layer.feed_forward_norm = add_gain(fmt::format("{}.feed-forward.", i), name);
  }
  stack.final_norm = add_gain("", name);
  stack.norms = added_since(layout, first_gain, layout.size() - first_gain);

  for (int i = 0; i < shape.layers; ++i) {
    const auto add = [&](const char* own, Index outputs, Index inputs, const std::string& part) {
      return layout.add(fmt::format("{}.{}.{}", name, i, own), outputs, inputs, Layout::Role::weight, {part});
    };
    TransformerLayer& layer = stack.layers[i];
    layer.qkv = add("attention.qkv", 3 * size, size, name);
    layer.out = add("attention.out", size, size, name);
    if (has_cross_attention) {
      layer.cross_q = add("cross.q", size, size, "attention");
      layer.cross_out = add("cross.out", size, size, "attention");
    }
    layer.up = add("feed-forward.up", 2 * hidden, size, name);
    layer.down = add("feed-forward.down", size, hidden, name);
  }
  return stack;
}

}  // namespace

std::vector<float> TransformerWeights::inverse_frequencies() {
  constexpr double base = 10000;
  constexpr int half = NetworkShape::head_size / 2;
  std::vector<float> all(half);
  for (int i = 0; i < half; ++i) all[i] = static_cast<float>(std::pow(base, -static_cast<double>(i) / half));
  return all;
}

TransformerWeights::TransformerWeights(const NetworkShape& network_shape, const std::vector<Id>& words)
    : NetworkWeights(network_shape) {
  const Index size = shape.size;
  const int source_tables = static_cast<int>(words.size()) - 1;
  for (int side = 0; side <= source_tables; ++side) {
    Names parts = side < source_tables ? Names{"source-vectors"} : Names{"target-vectors", "output"};
    if (source_tables < shape.sources) parts.emplace_back("source-vectors");
    tables_.push_back(layout.add("vectors." + side_name(side, source_tables), words[side], size,
                                 Layout::Role::embedding, parts));
  }
  embeddings = added_since(layout, 0, size);
  if (shape.sources > 0) encoder = declare_blocks(layout, shape, "encoder", false);
  decoder = declare_blocks(layout, shape, "decoder", shape.sources > 0);

  const Index first_cross_kv = layout.size();
  for (int i = 0; shape.sources > 0 && i < shape.layers; ++i) {
    decoder.layers[i].cross_kv = layout.add(fmt::format("decoder.{}.cross.kv", i), 2 * size, size,
                                            Layout::Role::weight, {"attention"});
  }
  cross_kv = added_since(layout, first_cross_kv, size);
}

void TransformerWeights::initialize(double range, std::uint64_t key) {
  values = ParameterValues(layout, "the weights");
  for (const Layout::Entry& entry : layout.entries()) {
    const Parameter place = entry.place;
    if (entry.role == Layout::Role::gain) {
      upload(std::vector<Real>(place.size(), 1), values.vector(place));
      continue;
    }
    const double usual =
        std::sqrt((entry.role == Layout::Role::embedding ? 3 : 1) / static_cast<double>(place.columns));
    fill_uniform(values[place], static_cast<float>(range > 0 ? range : usual),
                 random_bits(key, place.offset));
  }
}

}  // namespace weft
