// Training a Transformer: a packed batch, the forward and backward pass, and the task for the training loop.
#pragma once

#include "backend/transformer.h"
#include "models/seq2seq/task.h"
#include "models/seq2seq/transformer/rotary.h"
#include "models/seq2seq/transformer/weights.h"

namespace weft {

// The tokens that one stack reads, line after line, with an entry for each. Padding rows have no word, and
// neither see nor are seen.
struct PackedTokens {
  Ids words;  // rows of TransformerWeights::embeddings
  Ids positions;
  Ids dropout_keys;         // from line, side and position, so that masks do not depend on the packing
  RowRanges keys, queries;  // in self-attention: the rows that it sees, and those that see it
  RowRanges across;         // the rows of its line in the other stack

  Index rows() const { return words.size(); }
};

// A line's sources are neighbours, so all that its target attends to is one range of rows.
class TransformerBatch {
 public:
  // `first_line` is where these lines begin in the global batch. Padding leaves few shapes, for CUDA graphs.
  void set(const TransformerWeights& network, const Minibatch& lines, Index first_line = 0,
           bool is_padded = !device_is_host());

  Index shape() const { return source.rows() << 32 | target.rows(); }

  PackedTokens source, target;
  Ids next_words;  // for each row of the target
  ConstMatrix rotary;

 private:
  RotaryTable rotary_table_{TransformerWeights::inverse_frequencies()};
  StagedUpload staging_;
};

class TransformerNetwork {
 public:
  explicit TransformerNetwork(const TransformerWeights& network, double dropout = 0, double smoothing = 0);

  // Sets every gradient of the summed loss, and returns the loss of each target row. All activations but the
  // residual stream have this type.
  DeviceSpan<const TokenLoss> train(const TransformerBatch& batch, StepView state, ParameterValues& d,
                                    DType dtype = training_dtype());

  // The same losses in true fp32, without dropout or label smoothing.
  DeviceSpan<const TokenLoss> score(const TransformerBatch& batch);

 private:
  // x += dropout(f(norm(x) in') out'), with the activations that its backward pass needs.
  struct Sublayer {
    enum class Kind { self_attention, cross_attention, feed_forward } kind;
    Parameter gain, in, out;
    Index memory_column = 0;  // of its keys, in cross-attention

    AddNorm norm{};
    AnyMatrix z{}, a{}, dbranch{};  // z = norm(x) in', a = f(z), and the gradient of a out'
    MultiHeadAttention attention{};
    Scratch x_buffer{}, y_buffer{}, z_buffer{}, a_buffer{}, log_buffer{}, dz_buffer{}, dbranch_buffer{};
  };

  struct Stack {
    Stack(const TransformerStack& stack_weights, size_t first);

    const TransformerStack& weights;
    size_t first_mask;  // the number of its first dropout mask
    std::vector<Sublayer> sublayers;
    AddNorm final_norm{};
    Matrix dembedded;
    Scratch x_buffer, y_buffer, embedded_buffer, dgain_buffer;
  };

  void begin_pass(const TransformerBatch& batch, StepView state, DType dtype);
  ConstAnyMatrix weight(Parameter p) const;
  AnyMatrix multiply(ConstAnyMatrix x, Operand w, Scratch& buffer) const;

  DeviceSpan<const TokenLoss> forward();
  ConstAnyMatrix forward(Stack& stack, const PackedTokens& tokens);
  ConstAnyMatrix forward(Sublayer& sublayer, const PackedTokens& tokens);
  void backward(Stack& stack, const PackedTokens& tokens, ConstAnyMatrix dy, ParameterValues& d);
  ConstAnyMatrix backward(Sublayer& sublayer, const PackedTokens& tokens, ParameterValues& d);

  const TransformerWeights& network_;
  const Index size_;
  const double dropout_, smoothing_;
  Stack encoder_, decoder_;
  Buffer<Real> zero_bias_;

  // Of the current pass. Scoring has no state.
  const TransformerBatch* batch_ = nullptr;
  StepView state_;
  DType dtype_ = DType::fp32;
  DeviceSpan<Bf16> cast_weights_;  // all that follow the embeddings
  ConstAnyMatrix output_weight_;
  AnyMatrix memory_, dmemory_, logits_;  // the first two have the keys and values of all layers

  Workspace<Bf16> cast_buffer_;
  Scratch output_weight_buffer_, memory_buffer_, dmemory_buffer_, logit_buffer_;
  Scratch branch_buffer_, da_buffer_, dy_buffer_, dx_buffer_;  // which no side stream reads
  Workspace<TokenLoss> loss_buffer_;
};

std::unique_ptr<TrainingTask> make_transformer_task(Seq2SeqModel& model, TaskData data, double dropout,
                                                    double smoothing);

}  // namespace weft
