// Training an LSTM encoder-decoder: the forward and backward pass, and the task for the training loop.
#pragma once

#include "models/seq2seq/lstm/decoder.h"
#include "models/seq2seq/task.h"

namespace weft {

class RecurrentNetwork {
 public:
  explicit RecurrentNetwork(const RecurrentWeights& network, const OutputTraining& training = {})
      : network_(network),
        encoder_(network),
        decoder_(network),
        output_(make_output_layer(network.output, training)),
        noise_words_(training.noise_words) {}

  // Without sources, a pass starts from what the caller has left in decoder().start().
  Decoder& decoder() { return decoder_; }

  // For a rank whose shard of the next batch is `lines`, from `first_line` on, packed as `own`.
  void set_shard(const Packing& whole, const Packing& own, Index first_line, std::span<const Sequence> lines);

  // Sets every gradient of the summed loss, and returns the loss of each target row; after set_shard, perhaps
  // in another order and with more padding. Matmul operands have this type, if the size suits it.
  DeviceSpan<const TokenLoss> train(const SourceBatch& sources, const TargetBatch& targets,
                                    LstmDropout dropout, StepView state, ParameterValues& d,
                                    DType dtype = training_dtype());

 private:
  DeviceSpan<const TokenLoss> train_output(ConstAnyMatrix out, Ids targets, StepView state, Matrix dout,
                                           ParameterValues& d);

  const RecurrentWeights& network_;
  Encoder encoder_;
  Decoder decoder_;
  std::unique_ptr<OutputLayer> output_;
  int noise_words_;
  StagedUpload staging_;
  Ids grouped_targets_, row_of_slot_, slot_of_row_;  // of a shard, in its NCE noise groups
  MemoryBuffers memory_buffers_;
  Scratch out_buffer_, dout_buffer_, grouped_buffer_, dgrouped_buffer_;
  Workspace<TokenLoss> loss_buffer_;
};

// The counts of `output` are taken from the text.
std::unique_ptr<TrainingTask> make_lstm_task(Seq2SeqModel& model, TaskData data, LstmDropout dropout,
                                             OutputTraining output);

}  // namespace weft
