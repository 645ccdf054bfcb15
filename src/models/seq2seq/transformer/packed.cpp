// Packs a Transformer's weights for inference.
#include "models/seq2seq/transformer/packed.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/seq2seq/transformer/weights.h"

namespace weft {
namespace {

using HostRow = std::vector<Real>;

HostRow read_host_row(const PackedWeight::ReadRow& read, Id row, Index size) {
  HostRow values(size);
  read(row, values.data());
  return values;
}

struct ProjectionPart {
  const TransformerRows::Projection& rows;
  Index outputs;
};

// Packs a language model's layers in their order. It can take BOS through them on the way, since it sees each
// row of each weight. A first token attends only to itself, and its rotation is by an angle of 0.
class LayerPacker {
 public:
  LayerPacker(const TransformerConfig& config, const TransformerRows& rows, ComputeType type)
      : config_(config), type_(type) {
    if (type != ComputeType::int8 || activation_dtype(type) != DType::fp32 || config.bos == no_word) return;
    residual_ = read_host_row(rows.embedding, config.bos, config.size);
    for (Real& each : residual_) each *= config.embedding_scale;
  }

  PackedTransformer::Block pack(const TransformerRows::Block& rows) {
    const Index size = config_.size, hidden = config_.hidden;
    const Index queries = config_.query_width(), keys = config_.key_width();
    Buffer<Real> attention_norm = normalize(rows.attention_norm);
    auto qkv = project({{rows.query, queries}, {rows.key, keys}, {rows.value, keys}}, size);
    if (follows_bos()) attend();
    auto out = project({{rows.out, size}}, queries);
    add_to_residual();
    Buffer<Real> feed_forward_norm = normalize(rows.feed_forward_norm);
    auto up = project({{rows.gate, hidden}, {rows.up, hidden}}, size);
    for (Index i = 0; follows_bos() && i < hidden; ++i) x_[i] *= sigmoid(x_[i]) * x_[hidden + i];
    auto down = project({{rows.down, size}}, hidden);
    add_to_residual();
    return {std::move(attention_norm),
            std::move(feed_forward_norm),
            std::move(qkv),
            std::move(out),
            std::move(up),
            std::move(down)};
  }

  void finish(const TransformerRows& rows, PackedTransformer& model) {
    model.decoder.final_norm = normalize(rows.final_norm);
    if (follows_bos()) exact_bos_.emplace_back(x_, "the weights");
    model.exact_bos = std::move(exact_bos_);
  }

 private:
  bool follows_bos() const { return !residual_.empty(); }

  Buffer<Real> normalize(const PackedWeight::ReadRow& gain) {
    x_ = read_host_row(gain, 0, config_.size);
    Buffer<Real> on_device(x_, "the weights");
    const double squares = std::inner_product(residual_.begin(), residual_.end(), residual_.begin(), 0.0);
    const double scale = 1 / std::sqrt(squares / static_cast<double>(config_.size) + config_.epsilon);
    for (size_t i = 0; i < residual_.size(); ++i) x_[i] *= static_cast<Real>(residual_[i] * scale);
    return on_device;
  }

  // The parts share their input. They are stacked, so that one matmul does them all.
  PackedTransformer::Projection project(const std::vector<ProjectionPart>& parts, Index inputs) {
    HostRow bias;
    bool has_bias = false;
    for (const ProjectionPart& part : parts) {
      const auto own = bias.insert(bias.end(), part.outputs, 0);
      if (part.rows.bias) part.rows.bias(0, &*own);
      has_bias = has_bias || part.rows.bias;
    }
    HostRow y(bias.size());
    PackedWeight weight(std::ssize(y), inputs, type_, [&](Index output, Real* values) {
      Index row = output;
      auto part = parts.begin();
      for (; row >= part->outputs; ++part) row -= part->outputs;
      part->rows.weight(row, values);
      if (follows_bos()) y[output] = std::transform_reduce(values, values + inputs, x_.data(), bias[output]);
    });
    x_ = std::move(y);
    return {std::move(weight), has_bias ? Buffer<Real>(bias, "the weights") : Buffer<Real>()};
  }

  void attend() {
    const Index queries = config_.query_width(), keys = config_.key_width(), width = config_.head_size;
    for (Real& key : std::span(x_).subspan(queries, keys)) key *= config_.attention_factor;
    exact_bos_.emplace_back(std::span(x_).subspan(queries), "the weights");
    for (Index head = 0; head < config_.heads; ++head)
      std::copy_n(&x_[queries + keys + head / (queries / keys) * width], width, &x_[head * width]);
  }

  void add_to_residual() {
    for (size_t i = 0; i < residual_.size(); ++i) residual_[i] += x_[i];
  }

  const TransformerConfig& config_;
  const ComputeType type_;
  HostRow residual_, x_;  // of BOS; the second is the result of the last step
  std::vector<Buffer<Real>> exact_bos_;
};

TransformerConfig config_of(const TransformerWeights& weights, Index context) {
  constexpr int head_size = NetworkShape::head_size;
  const NetworkShape& shape = weights.shape;
  return {.words = weights.output_words(),
          .size = shape.size,
          .hidden = shape.hidden,
          .layers = shape.layers,
          .heads = shape.size / head_size,
          .key_heads = shape.size / head_size,
          .head_size = head_size,
          .epsilon = TransformerWeights::norm_epsilon,
          .embedding_scale = std::sqrt(static_cast<Real>(shape.size)),
          .inverse_frequencies = TransformerWeights::inverse_frequencies(),
          .context = context};
}

PackedTransformer::Stack pack_stack(const TransformerStack& stack, const ParameterValues& w,
                                    ComputeType type) {
  const auto gain = [&](Parameter p) { return Buffer<Real>(download(w.vector(p)), "the weights"); };
  const auto pack = [&](Parameter p) { return PackedTransformer::Projection{PackedWeight(w[p], type)}; };
  PackedTransformer::Stack packed{.final_norm = gain(stack.final_norm)};
  for (const TransformerLayer& layer : stack.layers) {
    packed.blocks.push_back({gain(layer.attention_norm), gain(layer.feed_forward_norm), pack(layer.qkv),
                             pack(layer.out), pack(layer.up), pack(layer.down)});
    if (layer.cross_q.size() == 0) continue;
    packed.blocks.back().cross = PackedTransformer::CrossAttention{
        gain(layer.cross_norm), pack(layer.cross_q), pack(layer.cross_kv), pack(layer.cross_out)};
  }
  return packed;
}

}  // namespace

PackedTransformer::PackedTransformer(TransformerConfig model_config, const TransformerRows& rows,
                                     ComputeType type)
    : config(std::move(model_config)),
      dtype(activation_dtype(type)),
      output(config.words, config.size, type, rows.output ? rows.output : rows.embedding),
      read_embedding(rows.embedding),
      first_rows{0} {
  LayerPacker packer(config, rows, type);
  for (const TransformerRows::Block& block : rows.blocks) decoder.blocks.push_back(packer.pack(block));
  packer.finish(rows, *this);
}

PackedTransformer::PackedTransformer(const TransformerWeights& weights, Index context, ComputeType type)
    : config(config_of(weights, context)),
      dtype(activation_dtype(type)),
      output(weights.values[weights.embedding(weights.shape.sources)].rows(0, config.words), type),
      encoder(pack_stack(weights.encoder, weights.values, type)),
      decoder(pack_stack(weights.decoder, weights.values, type)),
      embeddings(weights.values[weights.embeddings]) {
  for (int side = 0; side <= weights.shape.sources; ++side) first_rows.push_back(weights.first_row(side));
}

double PackedTransformer::bytes(const TransformerConfig& config, ComputeType type) {
  const auto weight = [&](Index outputs, Index inputs) {
    return static_cast<double>(PackedWeight::bytes(outputs, inputs, type));
  };
  const Index size = config.size, hidden = config.hidden;
  const Index queries = config.query_width(), keys = 2 * config.key_width();
  const double block =
      weight(queries + keys, size) + weight(size, queries) + weight(2 * hidden, size) + weight(size, hidden);
  const Index cached_values = 2 * (config.layers * keys + size);  // the cache is never quite full
  const Index row_values = cached_values + 4 * size + 2 * queries + keys + 3 * hidden;
  const double value_bytes = activation_dtype(type) == DType::bf16 ? sizeof(Bf16) : sizeof(Real);
  return config.layers * block + weight(config.words, size) +
         value_bytes * static_cast<double>(batch_rows()) * static_cast<double>(row_values);
}

}  // namespace weft
