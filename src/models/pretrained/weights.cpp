// Packs the tensors of a Hugging Face folder. Widths that the kernels do not take are padded with zeros.
#include "models/pretrained/weights.h"

#include <algorithm>
#include <cmath>

#include "base/machine.h"

namespace weft {
namespace {

// The rows or columns of a tensor, as `runs` of `length`, of which each is padded.
struct PaddedAxis {
  Index runs = 1, length = 1, padded = 1;

  Index stored_size() const { return runs * length; }
  Index size() const { return runs * padded; }
};

// Each half of a head is padded, so that the columns that rotate together stay half a head apart.
struct PaddedAxes {
  explicit PaddedAxes(const PretrainedConfig& config)
      : words{1, config.vocabulary, config.vocabulary},
        size{1, config.size, round_up(config.size, 8)},
        hidden{1, config.hidden, round_up(config.hidden, 8)},
        queries{2 * config.heads, config.head_size / 2, round_up(config.head_size / 2, 8)},
        keys{2 * config.key_heads, queries.length, queries.padded} {}

  // The mean square of a padded row is lower by this factor.
  double norm_share() const { return static_cast<double>(size.length) / static_cast<double>(size.padded); }

  PaddedAxis words, size, hidden, queries, keys;
};

TransformerConfig padded_config(const PretrainedConfig& config) {
  const PaddedAxes axes(config);
  std::vector<float> frequencies(config.frequencies.begin(), config.frequencies.end());
  frequencies.resize(axes.queries.padded);
  // Attention divides by the root of the padded size. The factor undoes that, since it scales query and key.
  const double widening = static_cast<double>(axes.queries.padded) / static_cast<double>(axes.queries.length);
  return {.words = static_cast<Id>(config.vocabulary),
          .size = axes.size.size(),
          .hidden = axes.hidden.size(),
          .layers = static_cast<int>(config.layers),
          .heads = static_cast<int>(config.heads),
          .key_heads = static_cast<int>(config.key_heads),
          .head_size = static_cast<int>(2 * axes.queries.padded),
          .epsilon = static_cast<Real>(config.norm_epsilon * axes.norm_share()),
          .inverse_frequencies = std::move(frequencies),
          .attention_factor = static_cast<float>(config.rotary_gain * std::pow(widening, 0.25)),
          .windows = config.windows,
          .context = config.context,
          .bos = config.bos};
}

// A tensor that is read once leaves memory after its last row, so that a model is never held twice.
enum class Reading { once, on_demand };

PackedWeight::ReadRow row_reader(const MappedTensor* stored, PaddedAxis rows, PaddedAxis columns,
                                 Reading reading = Reading::once) {
  if (stored == nullptr) return nullptr;
  if (columns.length == columns.padded) columns = {1, columns.size(), columns.size()};
  return [tensor = *stored, rows, columns, reading](Index padded_row, Real* values) {
    const Index length = padded_row % rows.padded < rows.length ? columns.length : 0;
    const Index row = padded_row / rows.padded * rows.length + padded_row % rows.padded;
    for (Index run = 0; run < columns.runs; ++run, values += columns.padded) {
      if (length > 0) tensor.read(row * columns.stored_size() + run * length, {values, values + length});
      std::fill(values + length, values + columns.padded, 0);
    }
    if (reading == Reading::once && padded_row + 1 == rows.size()) tensor.file->evict(tensor.bytes);
  };
}

std::string remedy(const TransformerConfig& config, ComputeType precision) {
  const double least = PackedTransformer::bytes(config, ComputeType::int8);
  if (least >= PackedTransformer::bytes(config, precision))
    return "give the process more, or use a smaller model";
  return fmt::format("with {} it needs {}", option_name("precision", "int8"), show_bytes(least));
}

}  // namespace

void require_memory_for(const PretrainedFolder& folder, ComputeType precision) {
  const TransformerConfig config = padded_config(folder.config());
  const double bytes = PackedTransformer::bytes(config, precision);
  const std::string purpose = "the model " + folder.name();
  if (device_is_host()) {
    require_memory(bytes, purpose, remedy(config, precision));
  } else {
    const Buffer<std::byte> trial(static_cast<Index>(std::min(bytes, 0x1p60)), purpose);
  }
}

std::shared_ptr<const PackedTransformer> pack_pretrained(const PretrainedFolder& folder,
                                                         ComputeType precision) {
  const PaddedAxes axes(folder.config());
  const auto gain = [&](const std::string& name) -> PackedWeight::ReadRow {
    return
        [read = row_reader(folder.tensor(name + ".weight"), {}, axes.size), axes](Index row, Real* values) {
          read(row, values);
          for (Real& value : std::span(values, axes.size.size()))
            value *= static_cast<Real>(std::sqrt(axes.norm_share()));
        };
  };
  TransformerRows rows{.embedding = row_reader(folder.tensor("embed_tokens.weight"), axes.words, axes.size,
                                               Reading::on_demand),
                       .final_norm = gain("norm"),
                       .output = row_reader(folder.tensor("lm_head.weight"), axes.words, axes.size)};
  for (Index layer = 0; layer < folder.config().layers; ++layer) {
    const std::string prefix = fmt::format("layers.{}.", layer);
    const auto projection = [&](const std::string& name, PaddedAxis outputs, PaddedAxis inputs) {
      return TransformerRows::Projection{
          row_reader(folder.tensor(prefix + name + ".weight"), outputs, inputs),
          row_reader(folder.tensor(prefix + name + ".bias"), {}, outputs)};
    };
    rows.blocks.push_back({.attention_norm = gain(prefix + "input_layernorm"),
                           .feed_forward_norm = gain(prefix + "post_attention_layernorm"),
                           .query = projection("self_attn.q_proj", axes.queries, axes.size),
                           .key = projection("self_attn.k_proj", axes.keys, axes.size),
                           .value = projection("self_attn.v_proj", axes.keys, axes.size),
                           .out = projection("self_attn.o_proj", axes.size, axes.queries),
                           .gate = projection("mlp.gate_proj", axes.hidden, axes.size),
                           .up = projection("mlp.up_proj", axes.hidden, axes.size),
                           .down = projection("mlp.down_proj", axes.size, axes.hidden)});
  }
  const TransformerConfig config = padded_config(folder.config());
  try {
    return std::make_shared<PackedTransformer>(config, rows, precision);
  } catch (const OutOfMemory&) {  // alignment takes address space too, and other processes take memory
    throw OutOfMemory("not enough memory for the model {}: it needs over {}; {}", folder.name(),
                      show_bytes(PackedTransformer::bytes(config, precision)), remedy(config, precision));
  }
}

}  // namespace weft
