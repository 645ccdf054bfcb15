// What the training loop needs of either architecture: batches, their shards and parts, and validation.
#pragma once

#include "models/seq2seq/batches.h"
#include "models/seq2seq/model.h"
#include "train/loop.h"

namespace weft {

struct TrainingData {
  ParallelCorpus training;
  ParallelText validation;
  Names references{};  // the validation targets as text, for BLEU
};

// The metrics lie in a higher layer.
using CorpusBleu = std::function<double(const Names& hypotheses, const Names& references)>;

struct TaskData {
  TrainingData texts;
  Batching batching;
  Metadata options;   // those that the model file records
  CorpusBleu bleu{};  // empty to validate by perplexity alone
};

// The rows of a batch that one pass of one rank takes.
struct BatchPart {
  Minibatch lines;   // at least one
  Index first_line;  // the number of the first among those of all ranks, for dropout

  // For a network that pads its batches to one number of rows.
  const Minibatch& batch;
  RowRange rows;  // of the batch; those past its last are empty
  bool starts_epoch;
};

class Seq2SeqTask : public TrainingTask {
 public:
  Index examples_per_epoch() const final { return batches_->tokens(); }
  Index batches_per_epoch(Index) const final { return batches_->count(); }
  std::string name_of_examples() const final { return "tokens"; }

  Index prepare_batch(Index epoch, Index batch) final;
  void prepare_largest_batch() final;
  Index max_parts() const final { return divide_up(max_lines(), ranks_in_batch()); }
  void set_parts(Index count) final;
  Index prepare_part(Index part) final;

  Ids sequence_count() const final { return line_count_.span(); }
  DeviceSpan<const TokenLoss> forward_backward(StepView state, ParameterValues& gradients) final;

  Validation validate(bool is_dry_run) final;
  std::string extra_metrics(const LossStats&) const final { return ""; }
  ModelFile describe() const final;
  std::string fingerprint() const final;

 protected:
  Seq2SeqTask(const Seq2SeqModel& model, TaskData data);

  // Uploads the lines for the next train(), and returns their shape for the CUDA graph, which is not
  // negative.
  virtual Index set_batch(const BatchPart& part) = 0;

  // As forward_backward.
  virtual DeviceSpan<const TokenLoss> train(StepView state, ParameterValues& gradients) = 0;

  // The sum of ln P over the targets of these validation lines. A stream comes as one line.
  virtual double score(const Minibatch& lines) = 0;

  // Frees the memory that grows with a batch.
  virtual void free_activations() = 0;

  const Seq2SeqModel& model() const { return model_; }
  const ParallelCorpus& corpus() const { return data_.texts.training; }
  bool is_stream() const { return data_.batching.stream_steps > 0; }

  // A batch of lines has at most max_lines(), and is cut into so many parts, of all ranks, of equally many
  // rows.
  Index max_lines() const { return std::ssize(batches_->largest().targets); }
  Index parts_in_batch() const { return ranks_in_batch() * parts_; }
  Index rows_of_part() const { return divide_up(max_lines(), parts_in_batch()); }

 private:
  Index ranks_in_batch() const { return batches_->is_sharded() ? 1 : world_size(); }
  Index send_part(const Minibatch& batch, Index number, bool starts_epoch);
  std::vector<Minibatch> own_validation(bool is_dry_run) const;
  Names translate_validation();
  void translate(RowRange rows, Index batch, Names& hypotheses) const;

  const Seq2SeqModel& model_;
  const TaskData data_;
  const std::unique_ptr<Batches> batches_;
  Index parts_ = 1;  // of this rank
  Minibatch batch_;
  bool starts_epoch_ = false, is_part_empty_ = false;
  Buffer<Id> line_count_{1, "a batch"};
  Id uploaded_line_count_ = no_word;
};

}  // namespace weft
