// A Transformer's forward pass at inference, for tokens that have slots in a key-value cache.
#pragma once

#include <map>

#include "models/seq2seq/transformer/cache.h"
#include "models/seq2seq/transformer/packed.h"
#include "models/seq2seq/transformer/rotary.h"

namespace weft {

// The cache has a table of keys and values for each layer of the decoder. The slot of a source's token holds
// those of the cross-attention. A node's token is its row in the embeddings, or no_word for zeros.
class TransformerForward {
 public:
  explicit TransformerForward(const PackedTransformer& model);

  // A further workspace on the same cache, for another thread.
  TransformerForward(const PackedTransformer& model, std::shared_ptr<KeyValueCache> cache);

  KeyValueCache& cache() { return cache_; }

  // Each computes the pending slots: those of whole sources, or those of targets.
  void encode();
  void decode();

  // The same as decode(), if no pending slot is the parent of another.
  void decode_step();

  // The input of the output layer for these slots of targets. Valid until the next call.
  ConstAnyMatrix outputs(Ids slots);

  // The cross-attention of a target's slot to its first source, without EOS. It is the mean over the heads of
  // the last layer but one, which aligns best (Garg et al. 2019).
  std::vector<std::vector<Real>> attention_weights(std::span<const Id> slots);

 private:
  using Projection = PackedTransformer::Projection;

  size_t output_table() const { return config_.layers; }
  size_t query_table() const { return config_.layers + 1; }
  size_t aligning_layer() const { return std::max(config_.layers - 2, 0); }

  void decode(std::span<const Id> pending);
  ConstAnyMatrix run(const PackedTransformer::Stack& stack, std::span<const Id> slots);
  ConstMatrix embed(std::span<const Id> slots);
  ConstAnyMatrix normalize(const Buffer<Real>& gain, ConstMatrix embedded = {});
  AnyMatrix project(const Projection& projection, ConstAnyMatrix x);
  void add_to_residual(const Projection& projection, ConstAnyMatrix x);
  void store(ConstAnyMatrix rows, size_t table);
  ConstAnyMatrix attend(ConstAnyMatrix q, size_t layer, const KeyLists& keys);
  std::vector<Real> download_rows(ConstAnyMatrix table, std::span<const Id> slots);

  const PackedTransformer& model_;
  const TransformerConfig& config_ = model_.config;
  std::shared_ptr<KeyValueCache> shared_cache_;
  KeyValueCache& cache_ = *shared_cache_;
  std::vector<std::unique_ptr<TransformerForward>> of_threads_;
  RotaryTable rotary_table_{config_.inverse_frequencies, config_.attention_factor};

  // Of the rows of the current batch.
  StagedUpload staging_;
  Ids slots_, bos_slots_, tokens_, positions_;
  std::map<Index, KeyLists> self_keys_;  // for each size of sliding window
  KeyLists cross_keys_;
  ConstMatrix rotary_;
  Matrix residual_;
  Scratch residual_buffer_, embedded_, normalized_, projected_, unbiased_, activated_;
};

}  // namespace weft
