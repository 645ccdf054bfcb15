// Training a Transformer: packing a batch, the forward and backward pass, and then the task that feeds it.
#include "models/seq2seq/transformer/training.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "backend/indexing.h"
#include "backend/softmax.h"
#include "models/seq2seq/transformer/inference.h"

namespace weft {
namespace {

// Rounds up to one of a few counts between one power of two and the next.
Id padded_rows(Id rows) {
  constexpr unsigned choices = 32, least_step = 64;
  return static_cast<Id>(round_up(rows, std::max(least_step, std::bit_floor<unsigned>(rows) / choices)));
}

// PackedTokens on the host. No matrix may be without rows, so even no tokens get a padding row.
struct TokenLists {
  TokenLists(Id tokens, Id tokens_across, bool is_padded)
      : words(is_padded ? padded_rows(std::max(tokens, 1)) : std::max(tokens, 1), no_word),
        positions(words.size()),
        dropout_keys(words.size()),
        first(words.size(), tokens),
        end(first),
        first_across(words.size(), tokens_across),
        end_across(first_across) {}

  // Appends a sequence, but for its words.
  void add(Id length, std::uint64_t key, Id first_row_across, Id end_row_across) {
    for (Id t = 0, row = rows; t < length; ++t, ++row) {
      positions[row] = t;
      dropout_keys[row] = static_cast<Id>(low_half(key) + t);
      first[row] = rows;
      end[row] = rows + length;
      first_across[row] = first_row_across;
      end_across[row] = end_row_across;
    }
    rows += length;
  }

  // The caller adds the other bound of the keys and of the queries.
  void stage(StagedUpload& staging, PackedTokens& to) const {
    staging.add(words, to.words);
    staging.add(positions, to.positions);
    staging.add(dropout_keys, to.dropout_keys);
    staging.add(first, to.keys.first);
    staging.add(end, to.queries.end);
    staging.add(first_across, to.across.first);
    staging.add(end_across, to.across.end);
  }

  Id rows = 0;  // so far
  std::vector<Id> words, positions, dropout_keys, first, end, first_across, end_across;
};

Id count_tokens(std::span<const Sequence> lines) {
  size_t count = 0;
  for (const Sequence line : lines) count += line.size();
  return static_cast<Id>(count);
}

}  // namespace

void TransformerBatch::set(const TransformerWeights& network, const Minibatch& lines, Index first_line,
                           bool is_padded) {
  const int sources = network.shape.sources;
  const Id source_tokens = count_tokens(lines.sources), target_tokens = count_tokens(lines.targets);
  TokenLists from(source_tokens, target_tokens, is_padded), to(target_tokens, source_tokens, is_padded);
  std::vector<Id> next(to.words.size(), no_word);
  size_t longest = 0;
  for (size_t line = 0; line < lines.targets.size(); ++line) {
    const Sequence words = lines.targets[line];
    const Id length = static_cast<Id>(words.size()), first_source_row = from.rows;
    for (int side = 0; side < sources; ++side) {
      const Sequence own = lines.sources[line * sources + side];
      std::ranges::transform(own, from.words.begin() + from.rows,
                             [first = network.first_row(side)](Id word) { return first + word; });
      from.add(static_cast<Id>(own.size()), random_bits(first_line + line, side), to.rows, to.rows + length);
      longest = std::max(longest, own.size());
    }
    for (Id t = 0, first = network.first_row(sources); t < length; ++t) {
      to.words[to.rows + t] = first + (t > 0 ? words[t - 1] : lines.first_inputs[line]);
      next[to.rows + t] = words[t];
    }
    to.add(length, random_bits(first_line + line, sources), first_source_row, from.rows);
    longest = std::max(longest, words.size());
  }

  // The decoder is causal: a row sees those up to itself, and is seen by those from itself on.
  std::vector<Id> own_row(next.size(), target_tokens), next_row = own_row;
  for (Id row = 0; row < target_tokens; ++row) next_row[row] = (own_row[row] = row) + 1;
  if (sources > 0) from.stage(staging_, source);
  to.stage(staging_, target);
  staging_.add(own_row, target.queries.first);
  staging_.add(next_row, target.keys.end);
  staging_.add(next, next_words);
  staging_.send();
  source.keys = source.queries = {source.keys.first, source.queries.end};
  rotary = rotary_table_.with_rows(static_cast<Index>(longest) + 1);
}

TransformerNetwork::Stack::Stack(const TransformerStack& stack_weights, size_t first)
    : weights(stack_weights), first_mask(first) {
  using enum Sublayer::Kind;
  Index memory_column = 0;
  for (const TransformerLayer& layer : weights.layers) {
    sublayers.push_back({self_attention, layer.attention_norm, layer.qkv, layer.out});
    if (layer.cross_kv.size() > 0)
      sublayers.push_back({cross_attention, layer.cross_norm, layer.cross_q, layer.cross_out, memory_column});
    sublayers.push_back({feed_forward, layer.feed_forward_norm, layer.up, layer.down});
    memory_column += layer.cross_kv.rows;
  }
}

TransformerNetwork::TransformerNetwork(const TransformerWeights& network, double dropout, double smoothing)
    : network_(network),
      size_(network.shape.size),
      dropout_(dropout),
      smoothing_(smoothing),
      encoder_(network.encoder, 0),
      decoder_(network.decoder, encoder_.sublayers.size() + 1),
      zero_bias_(std::vector<Real>(network.output_words()), "the output layer") {}

DeviceSpan<const TokenLoss> TransformerNetwork::score(const TransformerBatch& batch) {
  begin_pass(batch, {}, DType::fp32);
  return forward();
}

DeviceSpan<const TokenLoss> TransformerNetwork::train(const TransformerBatch& batch, StepView state,
                                                      ParameterValues& d, DType dtype) {
  begin_pass(batch, state, dtype);
  const DeviceSpan<const TokenLoss> losses = forward();  // leaves the logits' gradient in their place

  // The output layer sets the gradient of the target's embedding, but for its last row, which is that of <s>.
  const Matrix dembeddings = d[network_.embeddings];
  fork_stream([&] {
    const Index first = network_.first_row(network_.shape.sources), words = network_.output_words();
    fill_zero(dembeddings.rows(0, first).span());
    fill_zero(dembeddings.rows(first + words, 1).span());
    matmul(transposed(logits_.columns(0, words)), decoder_.final_norm.y, dembeddings.rows(first, words),
           Precision::mixed);
  });
  const bool has_encoder = network_.shape.sources > 0;
  if (has_encoder) dmemory_ = dmemory_buffer_(memory_.rows(), memory_.columns(), dtype);
  backward(decoder_, batch.target, multiply(logits_, output_weight_, dy_buffer_), d);
  if (has_encoder) {
    fork_stream(
        [&] { matmul(transposed(dmemory_), encoder_.final_norm.y, d[network_.cross_kv], Precision::mixed); });
    backward(encoder_, batch.source, multiply(dmemory_, weight(network_.cross_kv), dy_buffer_), d);
  }
  join_streams();
  scatter_rows(decoder_.dembedded, batch.target.words, dembeddings);
  if (has_encoder) scatter_rows(encoder_.dembedded, batch.source.words, dembeddings);
  return losses;
}

// In bf16 the output layer is padded with zeros to a multiple of 8 words, which tensor cores need.
void TransformerNetwork::begin_pass(const TransformerBatch& batch, StepView state, DType dtype) {
  batch_ = &batch;
  state_ = state;
  dtype_ = dtype;
  const ParameterValues& w = network_.values;
  const Index words = network_.output_words();
  output_weight_ =
      output_weight_buffer_.cast(w[network_.embedding(network_.shape.sources)].rows(0, words), dtype);
  if (dtype == DType::fp32) return;
  output_weight_ = output_weight_.rows(0, round_up(words, 8));
  const Index first = network_.embeddings.size();
  const Parameter others{first, (network_.layout.size() - first) / size_, size_};
  cast_weights_ = cast_buffer_(others.size());
  cast(w[others], MatrixView(cast_weights_, others.rows, size_, size_));
}

ConstAnyMatrix TransformerNetwork::weight(Parameter p) const {
  if (dtype_ == DType::fp32) return network_.values[p];
  return MatrixView(cast_weights_.part(p.offset - network_.embeddings.size(), p.size()), p.rows, p.columns,
                    p.columns);
}

AnyMatrix TransformerNetwork::multiply(ConstAnyMatrix x, Operand w, Scratch& buffer) const {
  const AnyMatrix product = buffer(x.rows(), w.columns(), dtype_);
  matmul(x, w, product, state_.size() > 0 ? Precision::mixed : Precision::fp32);
  return product;
}

DeviceSpan<const TokenLoss> TransformerNetwork::forward() {
  if (network_.shape.sources > 0)
    memory_ =
        multiply(forward(encoder_, batch_->source), transposed(weight(network_.cross_kv)), memory_buffer_);
  logits_ = multiply(forward(decoder_, batch_->target), transposed(output_weight_), logit_buffer_);
  const bool is_training = state_.size() > 0;
  const DeviceSpan<TokenLoss> losses = loss_buffer_(logits_.rows());
  softmax_loss({.logits = logits_.columns(0, network_.output_words()),
                .bias = zero_bias_.span(),
                .targets = batch_->next_words,
                .wants_gradient = is_training,
                .smoothing = static_cast<Real>(is_training ? smoothing_ : 0)},
               losses);
  return losses;
}

// Each norm first adds the branch before it to the residual stream x. The first branch is the embedding.
ConstAnyMatrix TransformerNetwork::forward(Stack& stack, const PackedTokens& tokens) {
  const Index rows = tokens.rows();
  const Matrix embedded = stack.embedded_buffer(rows, size_);
  gather_rows(network_.values[network_.embeddings], tokens.words, embedded);
  ConstMatrix x;
  ConstAnyMatrix branch = embedded;
  size_t mask = stack.first_mask;
  const auto normalize = [&](Parameter gain, Scratch& x_buffer, Scratch& y_buffer) {
    const AddNorm norm{.x = x,
                       .branch = branch,
                       .sum = x_buffer(rows, size_),
                       .gain = network_.values.vector(gain),
                       .epsilon = TransformerWeights::norm_epsilon,
                       .y = y_buffer(rows, size_, dtype_),
                       .scale = x.rows() > 0 ? 1 : std::sqrt(static_cast<Real>(size_)),
                       .dropout = Dropout(state_.size() > 0 ? dropout_ : 0, state_, mask++),
                       .tokens = tokens.dropout_keys};
    add_norm(norm);
    x = norm.sum;
    return norm;
  };
  for (Sublayer& sublayer : stack.sublayers) {
    sublayer.norm = normalize(sublayer.gain, sublayer.x_buffer, sublayer.y_buffer);
    branch = forward(sublayer, tokens);
  }
  stack.final_norm = normalize(stack.weights.final_norm, stack.x_buffer, stack.y_buffer);
  return stack.final_norm.y;
}

// The gains are neighbours in the layout, so one sum gives the gradients of all.
void TransformerNetwork::backward(Stack& stack, const PackedTokens& tokens, ConstAnyMatrix dy,
                                  ParameterValues& d) {
  const Index rows = tokens.rows();
  const Parameter gains = stack.weights.norms;
  const Matrix dx = dx_buffer_(rows, size_);
  const Matrix dgains = stack.dgain_buffer(divide_up(rows, AddNormGradients::rows_of_part), gains.columns);
  const AddNorm* norm = &stack.final_norm;
  Parameter gain = stack.weights.final_norm;
  const auto normalize_backward = [&](AnyMatrix dbranch) {
    add_norm_backward(*norm, {dy, dx, norm == &stack.final_norm ? Write::overwrite : Write::accumulate,
                              dbranch, dgains.columns(gain.offset - gains.offset, size_)});
    return dbranch;
  };
  for (auto sublayer = stack.sublayers.rbegin(); sublayer != stack.sublayers.rend(); ++sublayer) {
    sublayer->dbranch = normalize_backward(sublayer->dbranch_buffer(rows, size_, dtype_));
    dy = backward(*sublayer, tokens, d);
    norm = &sublayer->norm;
    gain = sublayer->gain;
  }
  stack.dembedded = normalize_backward(stack.embedded_buffer(rows, size_)).fp32();
  fork_stream([&] { sum_rows(dgains, d.vector(gains)); });
}

// From the output of its norm to its branch.
ConstAnyMatrix TransformerNetwork::forward(Sublayer& sublayer, const PackedTokens& tokens) {
  constexpr int head_size = NetworkShape::head_size;
  const AnyMatrix z = sublayer.z =
      multiply(sublayer.norm.y, transposed(weight(sublayer.in)), sublayer.z_buffer);
  const AnyMatrix a = sublayer.a = sublayer.a_buffer(z.rows(), sublayer.out.columns, dtype_);
  if (sublayer.kind == Sublayer::Kind::feed_forward) {
    elementwise(Swiglu{z, a});
  } else {
    const bool is_self = sublayer.kind == Sublayer::Kind::self_attention;
    if (is_self) rotate(z.columns(0, 2 * size_), tokens.positions, batch_->rotary);
    const AnyMatrix kv =
        is_self ? z.columns(size_, 2 * size_) : memory_.columns(sublayer.memory_column, 2 * size_);
    sublayer.attention = {.q = z.columns(0, size_),
                          .k = kv.columns(0, size_),
                          .v = kv.columns(size_, size_),
                          .head_size = head_size,
                          .keys = is_self ? tokens.keys : tokens.across,
                          .out = a,
                          .log_normalizers = sublayer.log_buffer(z.rows(), size_ / head_size)};
    multi_head_attention(sublayer.attention);
  }
  return multiply(a, transposed(weight(sublayer.out)), branch_buffer_);
}

// From the gradient of its branch to that of its norm's output.
ConstAnyMatrix TransformerNetwork::backward(Sublayer& sublayer, const PackedTokens& tokens,
                                            ParameterValues& d) {
  const AnyMatrix da = multiply(sublayer.dbranch, weight(sublayer.out), da_buffer_);
  AnyMatrix dz = sublayer.z;
  if (sublayer.kind == Sublayer::Kind::feed_forward) {
    elementwise(SwigluBackward{dz, da});
  } else {
    const bool is_self = sublayer.kind == Sublayer::Kind::self_attention;
    dz = sublayer.dz_buffer(dz.rows(), dz.columns(), dtype_);
    const AnyMatrix dkv =
        is_self ? dz.columns(size_, 2 * size_) : dmemory_.columns(sublayer.memory_column, 2 * size_);
    multi_head_attention_backward(sublayer.attention,
                                  {.queries = is_self ? tokens.queries : batch_->source.across,
                                   .dout = da,
                                   .dq = dz.columns(0, size_),
                                   .dk = dkv.columns(0, size_),
                                   .dv = dkv.columns(size_, size_)});
    if (is_self) rotate(dz.columns(0, 2 * size_), tokens.positions, batch_->rotary, Rotation::inverse);
  }
  fork_stream([&] {
    matmul(transposed(dz), sublayer.norm.y, d[sublayer.in], Precision::mixed);
    matmul(transposed(sublayer.dbranch), sublayer.a, d[sublayer.out], Precision::mixed);
  });
  return multiply(dz, weight(sublayer.in), dy_buffer_);
}

namespace {

class TransformerTask final : public Seq2SeqTask {
 public:
  TransformerTask(Seq2SeqModel& model, TaskData data, double dropout, double smoothing)
      : Seq2SeqTask(model, std::move(data)),
        weights_(model.transformer()),
        dropout_(dropout),
        smoothing_(smoothing),
        network_(std::in_place, weights_, dropout, smoothing) {}

  const Layout& layout() const override { return weights_.layout; }
  ParameterValues& weights() override { return weights_.values; }

 private:
  Index set_batch(const BatchPart& part) override {
    batch_.set(weights_, part.lines, part.first_line);
    return batch_.shape();
  }

  DeviceSpan<const TokenLoss> train(StepView state, ParameterValues& gradients) override {
    return network_->train(batch_, state, gradients);
  }

  double score(const Minibatch& lines) override {
    if (std::ranges::any_of(lines.targets,
                            [&](Sequence line) { return std::ssize(line) > model().context(); }))
      return score_in_windows(lines);
    batch_.set(weights_, lines);
    LossStats total;
    for (const TokenLoss& token : download(network_->score(batch_))) total.add(token);
    return -total.loss;
  }

  // As weft-score does. The training pass would take a line whole, with all its logits.
  double score_in_windows(const Minibatch& lines) const {
    TransformerDecoder decoder(model().packed_transformer());
    const std::vector<DecoderState> starts =
        decoder.start(lines.sources, std::ssize(lines.targets), model().bos());
    double sum = 0;
    for (const SentenceScore& line :
         decoder.score(starts, lines.targets, {}, model().target().vocabulary.words)) {
      for (const TokenScore& token : line.tokens) sum += token.log_probability;
    }
    return sum;
  }

  void free_activations() override { network_.emplace(weights_, dropout_, smoothing_); }

  TransformerWeights& weights_;
  double dropout_, smoothing_;
  TransformerBatch batch_;
  std::optional<TransformerNetwork> network_;
};

}  // namespace

std::unique_ptr<TrainingTask> make_transformer_task(Seq2SeqModel& model, TaskData data, double dropout,
                                                    double smoothing) {
  return std::make_unique<TransformerTask>(model, std::move(data), dropout, smoothing);
}

}  // namespace weft
