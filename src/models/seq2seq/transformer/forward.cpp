// A Transformer's forward pass at inference. Each layer writes the keys and values of the whole batch to the
// cache before it attends, so a token's parent may be in the same batch.
#include "models/seq2seq/transformer/forward.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backend/indexing.h"
#include "base/threads.h"

namespace weft {
namespace {

constexpr Index whole_path = std::numeric_limits<Index>::max();

std::vector<Index> table_widths(const PackedTransformer& model) {
  std::vector<Index> widths(model.config.layers, 2 * model.config.key_width());
  widths.push_back(model.config.size);
  if (model.sources() > 0) widths.push_back(model.config.query_width());
  return widths;
}

}  // namespace

TransformerForward::TransformerForward(const PackedTransformer& model)
    : TransformerForward(model, std::make_shared<KeyValueCache>(table_widths(model), model.dtype)) {}

TransformerForward::TransformerForward(const PackedTransformer& model, std::shared_ptr<KeyValueCache> cache)
    : model_(model), shared_cache_(std::move(cache)) {
  for (int layer = 0; layer < config_.layers; ++layer) self_keys_.try_emplace(config_.window(layer));
}

// The encoder's own keys and values are in the tables only until the memory's replace them.
void TransformerForward::encode() {
  const std::vector<Id> slots = cache_.take_pending();
  if (slots.empty()) return;
  KeyLists& keys = self_keys_.at(0);
  keys.clear();
  for (size_t first = 0, end = 0; first < slots.size(); first = end) {
    for (++end; end < slots.size() && cache_[slots[end]].position > 0;) ++end;
    for (size_t row = first; row < end; ++row)
      cache_.list_keys(slots[end - 1], static_cast<Index>(end - first), keys);
  }
  keys.stage(staging_);
  const ConstAnyMatrix memory = run(model_.encoder, slots);
  for (size_t layer = 0; const PackedTransformer::Block& block : model_.decoder.blocks)
    store(project(block.cross->kv, memory), layer++);
}

void TransformerForward::decode() { decode(cache_.take_pending()); }

// With enough rows, each CPU thread takes its own through all the layers. Then the threads meet once and not
// after each operation, and activations stay with their core.
void TransformerForward::decode_step() {
  constexpr Index least_rows = 64;  // for a thread, since each reads all the weights
  const std::vector<Id> pending = cache_.take_pending();
  const Index total = std::ssize(pending), threads = device_is_host() ? free_threads() : 1;
  if (threads == 1 || total < least_rows * threads) return decode(pending);
  while (std::ssize(of_threads_) < threads)
    of_threads_.push_back(std::make_unique<TransformerForward>(model_, shared_cache_));
  parallel_for_affine(threads, [&](Index part, int) {
    of_threads_[part]->decode(
        {pending.begin() + total * part / threads, pending.begin() + total * (part + 1) / threads});
  });
}

void TransformerForward::decode(std::span<const Id> pending) {
  const Index total = std::ssize(pending), batches = divide_up(total, PackedTransformer::batch_rows());
  for (Index batch = 0; batch < batches; ++batch) {
    const std::span slots(pending.begin() + total * batch / batches,
                          pending.begin() + total * (batch + 1) / batches);
    for (auto& [window, keys] : self_keys_) {
      keys.clear();
      for (const Id slot : slots)
        cache_.list_keys(slot, std::min<Index>(cache_[slot].position + 1, window > 0 ? window : whole_path),
                         keys);
      keys.stage(staging_);
    }
    if (model_.sources() > 0) {
      cross_keys_.clear();
      for (const Id slot : slots) cache_.list_keys(cache_[slot].memory, whole_path, cross_keys_);
      cross_keys_.stage(staging_);
    }
    store(run(model_.decoder, slots), output_table());
  }
}

ConstAnyMatrix TransformerForward::run(const PackedTransformer::Stack& stack, std::span<const Id> slots) {
  const Index queries = config_.query_width(), keys = config_.key_width();
  const ConstMatrix embedded = embed(slots);
  residual_ = residual_buffer_(embedded.rows(), config_.size);
  for (size_t layer = 0; layer < stack.blocks.size(); ++layer) {
    const PackedTransformer::Block& block = stack.blocks[layer];
    const AnyMatrix qkv =
        project(block.qkv, normalize(block.attention_norm, layer == 0 ? embedded : ConstMatrix()));
    rotate(qkv.columns(0, queries + keys), positions_, rotary_);
    store(qkv.columns(queries, 2 * keys), layer);
    add_to_residual(block.out, attend(qkv.columns(0, queries), layer, self_keys_.at(config_.window(layer))));

    if (block.cross) {
      const AnyMatrix q = project(block.cross->q, normalize(block.cross->norm));
      if (layer == aligning_layer()) store(q, query_table());
      add_to_residual(block.cross->out, attend(q, layer, cross_keys_));
    }

    const AnyMatrix hidden = activated_(residual_.rows(), config_.hidden, model_.dtype);
    elementwise(Swiglu{project(block.up, normalize(block.feed_forward_norm)), hidden});
    add_to_residual(block.down, hidden);
  }
  // Without BOS, a language model's first tokens are all equally probable. Biases would favour some.
  if (model_.sources() == 0 && cache_[slots.front()].token == no_word) fill_zero(residual_.span());
  return normalize(stack.final_norm);
}

// Sends all that is staged, too.
ConstMatrix TransformerForward::embed(std::span<const Id> slots) {
  const Index rows = std::ssize(slots), size = config_.size;
  std::vector<Id> tokens(rows), positions(rows), bos_slots;
  for (Index row = 0; row < rows; ++row) {
    tokens[row] = cache_[slots[row]].token;
    positions[row] = cache_[slots[row]].position;
    if (!model_.exact_bos.empty() && positions[row] == 0 && tokens[row] == config_.bos)
      bos_slots.push_back(slots[row]);
  }
  staging_.add(slots, slots_);
  staging_.add(bos_slots, bos_slots_);
  staging_.add(tokens, tokens_);
  staging_.add(positions, positions_);
  staging_.send();
  rotary_ = rotary_table_.with_rows(std::ranges::max(positions) + 1);

  const Matrix embedded = embedded_(rows, size);
  if (model_.read_embedding) {
    std::vector<Real> values(rows * embedded.stride());
    parallel_for_each(rows, /*grain=*/64, [&](Index row) {
      if (tokens[row] != no_word) model_.read_embedding(tokens[row], &values[row * embedded.stride()]);
    });
    upload(values, embedded.span());
  } else {
    gather_rows(model_.embeddings, tokens_, embedded);
  }
  return embedded;
}

// Given the embeddings, it first starts the residual stream from them.
ConstAnyMatrix TransformerForward::normalize(const Buffer<Real>& gain, ConstMatrix embedded) {
  const AnyMatrix y = normalized_(residual_.rows(), config_.size, model_.dtype);
  add_norm({embedded.rows() > 0 ? Matrix() : residual_, embedded, residual_, gain.span(), config_.epsilon, y,
            config_.embedding_scale});
  return y;
}

// The result is valid until the next call.
AnyMatrix TransformerForward::project(const Projection& projection, ConstAnyMatrix x) {
  const AnyMatrix y = projected_(x.rows(), projection.weight.outputs(), model_.dtype);
  if (projection.bias.size() == 0) {
    projection.weight.multiply(x, y);
  } else {
    const Matrix z = unbiased_.in_place_of(y, DType::fp32).fp32();
    projection.weight.multiply(x, z);
    activate(z, projection.bias.span(), Activation::identity, {}, y);
  }
  return y;
}

void TransformerForward::add_to_residual(const Projection& projection, ConstAnyMatrix x) {
  projection.weight.multiply(x, residual_, Write::accumulate);
  if (projection.bias.size() > 0) activate(residual_, projection.bias.span(), Activation::identity, {});
}

void TransformerForward::store(ConstAnyMatrix rows, size_t table) {
  put_rows(rows, slots_, cache_.table(table));
  if (bos_slots_.size() == 0) return;
  const ConstMatrix exact(model_.exact_bos[table].span(), bos_slots_.size(), rows.columns(), /*stride=*/0);
  put_rows(exact, bos_slots_, cache_.table(table));
}

ConstAnyMatrix TransformerForward::attend(ConstAnyMatrix q, size_t layer, const KeyLists& keys) {
  const AnyMatrix table = cache_.table(layer);
  const Index width = config_.key_width();
  MultiHeadAttention op{q,
                        table.columns(0, width),
                        table.columns(width, width),
                        config_.head_size,
                        {},
                        activated_(q.rows(), q.columns(), model_.dtype)};
  keys.apply_to(op);
  multi_head_attention(op);
  return op.out;
}

ConstAnyMatrix TransformerForward::outputs(Ids slots) {
  const AnyMatrix x = normalized_(slots.size(), config_.size, model_.dtype);
  gather_rows(cache_.table(output_table()), slots, x);
  return x;
}

std::vector<Real> TransformerForward::download_rows(ConstAnyMatrix table, std::span<const Id> slots) {
  if (slots.empty()) return {};
  staging_.add(slots, slots_);
  staging_.send();
  const Matrix rows = projected_(slots_.size(), table.columns());
  gather_rows(table, slots_, rows);
  return download(ConstMatrix(rows));
}

// The fused attention keeps no weights, so the host computes them again. Neighbours with the same sources
// share the keys.
std::vector<std::vector<Real>> TransformerForward::attention_weights(std::span<const Id> slots) {
  std::vector<Id> key_slots;  // of each memory, from its last token to its first
  std::vector<RowRange> ranges;
  for (size_t row = 0; row < slots.size(); ++row) {
    const Id memory = cache_[slots[row]].memory;
    if (row > 0 && memory == cache_[slots[row - 1]].memory) {
      ranges.push_back(ranges.back());
      continue;
    }
    const Index first = std::ssize(key_slots);
    for (Id slot = memory; slot != KeyValueCache::no_slot; slot = cache_[slot].parent)
      key_slots.push_back(slot);
    ranges.push_back({first, std::ssize(key_slots) - first});
  }
  const Index width = config_.query_width(), head_size = config_.head_size;
  const std::vector<Real> queries = download_rows(cache_.table(query_table()), slots);
  const std::vector<Real> keys = download_rows(cache_.table(aligning_layer()).columns(0, width), key_slots);

  std::vector<std::vector<Real>> weights(slots.size());
  parallel_for_each(std::ssize(slots), /*grain=*/16, [&](Index row) {
    const Index count = ranges[row].count, last = ranges[row].first + count - 1;
    if (count == 0) return;
    Index length = 1;  // of the first source
    while (length < count && cache_[key_slots[last - length]].position > 0) ++length;
    weights[row].resize(length - 1);
    std::vector<Real> scores(count);
    for (Index column = 0; column < width; column += head_size) {
      const Real* const q = &queries[row * width + column];
      for (Index i = 0; i < count; ++i)
        scores[i] = std::transform_reduce(q, q + head_size, &keys[(last - i) * width + column], Real{0});
      const Real highest = std::ranges::max(scores), scale = 1 / std::sqrt(static_cast<Real>(head_size));
      Real sum = 0;
      for (Real& score : scores) sum += score = std::exp((score - highest) * scale);
      for (Index i = 0; i + 1 < length; ++i) weights[row][i] += scores[i] / (sum * config_.heads);
    }
  });
  return weights;
}

}  // namespace weft
