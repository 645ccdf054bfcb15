// Training an LSTM encoder-decoder: the forward and backward pass, and then the task that feeds it.
#include "models/seq2seq/lstm/training.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>

#include "dist/ranks.h"
#include "models/seq2seq/lstm/inference.h"

namespace weft {

DeviceSpan<const TokenLoss> RecurrentNetwork::train(const SourceBatch& sources, const TargetBatch& targets,
                                                    LstmDropout dropout, StepView state, ParameterValues& d,
                                                    DType dtype) {
  const NetworkShape& shape = network_.shape;
  const Pass pass{Precision::mixed, dropout, state, dtype_for_width(dtype, shape.size)};
  const Index rows = targets.side.packing.size();
  const LayerStates start = decoder_.start(targets.side.firsts.size());
  const SourceMemory memory =
      shape.sources > 0 ? encoder_.begin(sources, pass.dtype, memory_buffers_) : SourceMemory();
  const Matrix dout = dout_buffer_(rows, shape.size);

  // The small steps of a recurrence leave a GPU half idle, so independent work runs beside them.
  LayerStates dstart;
  MemoryGradients dmemory;
  fork_join(
      [&] {
        if (shape.sources > 0) encoder_.forward(pass, start);
      },
      [&] {
        decoder_.begin(targets.side, memory, pass);
        dstart = decoder_.begin_backward(dout);
        // A tied output layer sets the gradient of every embedding but the last, which is that of <s>.
        const Index first_unset = shape.tie ? network_.output.words() : 0;
        const Parameter embedding = network_.decoder.embedding;
        fill_zero(d[embedding].rows(first_unset, embedding.rows - first_unset).span());
        output_->cast_weight(network_.values, output_->input_dtype(pass.dtype));
        if (shape.sources > 0) dmemory = encoder_.begin_backward(d);
      });

  const DeviceSpan<const TokenLoss> losses =
      train_output(decoder_.forward(), targets.targets, state, dout, d);
  decoder_.backward(d);
  const auto encoder_backward = [&] {
    if (shape.sources == 0) return;
    fork_join([&] { encoder_.combiners_backward(dstart, d); },
              [&] {
                if (shape.attends()) decoder_.attention().memory_backward(targets.rows_of_lines, dmemory);
                encoder_.keys_backward(d);
              });
    encoder_.stacks_backward(d);
  };
  // The target embedding's gradient adds to the output layer's, and need not wait for the encoder's.
  fork_join(
      [&] {
        join_streams();
        decoder_.embedding_backward(d);
      },
      encoder_backward);
  join_streams();
  return losses;
}

// NCE shares its noise words within groups of consecutive rows of the global batch. So a rank lays its rows
// out in those groups, with padding in the other ranks' slots. Padding rows get slots too, so that all sizes
// follow from the packings, as a CUDA graph needs.
void RecurrentNetwork::set_shard(const Packing& whole, const Packing& own, Index first_line,
                                 std::span<const Sequence> lines) {
  if (network_.output.kind != OutputKind::nce) return;
  const int group_rows = rows_of_noise_group(whole.size(), noise_words_);
  std::vector<Id> groups, words, rows, slots(own.size(), no_word);
  const auto add_group = [&](Index number) {
    groups.push_back(static_cast<Id>(number));
    words.resize(words.size() + group_rows, no_word);
    rows.resize(words.size(), no_word);
  };
  for (Index t = 0; t < std::min(own.steps(), whole.steps()); ++t) {
    for (Index line = 0; line < std::min(own.step(t).count, whole.step(t).count - first_line); ++line) {
      const Index row = own.step(t).first + line, in_whole = whole.step(t).first + first_line + line;
      if (groups.empty() || groups.back() != in_whole / group_rows) add_group(in_whole / group_rows);
      const Index slot = std::ssize(rows) - group_rows + in_whole % group_rows;
      rows[slot] = static_cast<Id>(row);
      slots[row] = static_cast<Id>(slot);
      if (t < std::ssize(lines[line])) words[slot] = lines[line][t];
    }
  }
  if (groups.empty()) add_group(0);
  Ids numbers;
  staging_.add(groups, numbers);
  staging_.add(words, grouped_targets_);
  staging_.add(rows, row_of_slot_);
  staging_.add(slots, slot_of_row_);
  staging_.send();
  output_->set_noise_groups(group_rows, numbers);
}

DeviceSpan<const TokenLoss> RecurrentNetwork::train_output(ConstAnyMatrix out, Ids targets, StepView state,
                                                           Matrix dout, ParameterValues& d) {
  const DType dtype = output_->input_dtype(out.dtype());
  const Index slots = grouped_targets_.size();
  const DeviceSpan<TokenLoss> losses = loss_buffer_(slots > 0 ? slots : out.rows());
  if (slots == 0) {
    output_->train(network_.values, out_buffer_.cast(out, dtype), targets, state, losses, dout, d);
    return losses;
  }
  const AnyMatrix grouped = grouped_buffer_(slots, out.columns(), dtype);
  const Matrix dgrouped = dgrouped_buffer_(slots, out.columns());
  gather_rows(out, row_of_slot_, grouped);
  output_->train(network_.values, grouped, grouped_targets_, state, losses, dgrouped, d);
  gather_rows(dgrouped, slot_of_row_, dout);
  return losses;
}

namespace {

OutputTraining with_counts_of(const ParallelCorpus& corpus, const OutputParameters& layer,
                              OutputTraining output) {
  if (layer.kind != OutputKind::nce) return output;
  output.counts.assign(layer.words(), 0);
  corpus.visit([&](ParallelRow row) {
    for (const Id word : row.back()) ++output.counts[word];
  });
  return output;
}

// The longest of the lines, rounded up to one of a few lengths between one power of two and the next.
Index padded_length(std::span<const Sequence> lines) {
  constexpr size_t choices = 8;
  size_t longest = 1;
  for (const Sequence line : lines) longest = std::max(longest, line.size());
  return round_up(static_cast<Index>(longest),
                  static_cast<Index>(std::max<size_t>(1, std::bit_floor(longest) / choices)));
}

class LstmTrainingTask final : public Seq2SeqTask {
 public:
  LstmTrainingTask(Seq2SeqModel& model, TaskData data, LstmDropout dropout, OutputTraining output)
      : Seq2SeqTask(model, std::move(data)),
        weights_(model.lstm()),
        dropout_(dropout),
        output_(with_counts_of(corpus(), weights_.output, std::move(output))),
        forced_decoder_(model) {}

  const Layout& layout() const override { return weights_.layout; }
  ParameterValues& weights() override { return weights_.values; }

  EmbeddingCounts embedding_counts() const override {
    EmbeddingCounts all;
    for (int side = 0; side <= weights_.shape.sources; ++side)
      all[weights_.embedding(side).offset] = model().languages[side].vocabulary.counts;
    return all;
  }

  std::vector<float> recurrent_state() override {
    if (!is_stream()) return {};
    const std::vector<Real> states = download(carried_states());
    std::vector<float> all(states.begin(), states.end());
    all_gather_bytes(std::as_writable_bytes(std::span(all)));
    all.resize(max_lines() * state_width());
    return all;
  }

  void set_recurrent_state(std::span<const float> values) override {
    upload(std::vector<Real>(values.begin(), values.end()), carried_states());
  }

 private:
  // The CPU works only on the rows that real tokens need. A GPU is bound by kernel launches instead,
  // so its batches are padded to a few shapes, each with a CUDA graph.
  Index set_batch(const BatchPart& part) override {
    const bool is_padded = !device_is_host(), is_partial = parts_in_batch() > 1;
    const int sources = weights_.shape.sources;
    Index source_steps = 0, target_steps = 0;
    if (is_padded) {
      source_steps = padded_length(part.batch.sources);
      target_steps = is_stream() ? std::ssize(part.batch.targets.front()) : padded_length(part.batch.targets);
    }
    Minibatch lines = part.lines;
    if (is_padded || is_partial) lines.keep({0, part.rows.count}, sources);
    if (sources > 0) sources_.set(lines.sources, sources, source_steps, part.first_line);
    targets_.set(lines.targets, lines.first_inputs, target_steps, part.first_line);
    if (is_partial)
      network_->set_shard(is_padded ? Packing(max_lines(), target_steps) : Packing(part.batch.targets),
                          targets_.side.packing, part.rows.first, lines.targets);
    if (is_stream()) {
      own_states_ = carried_states().part(part.rows.first * state_width(), part.rows.count * state_width());
      if (part.starts_epoch) fill_zero(own_states_);
    }
    const bool depends_on_rows = is_stream() || weights_.output.kind == OutputKind::nce;
    return (depends_on_rows ? part.rows.first / part.rows.count : 0) << 36 | source_steps << 18 |
           target_steps;
  }

  // Without a stream, a language model starts from zeros: nothing ever writes its initial state.
  DeviceSpan<const TokenLoss> train(StepView state, ParameterValues& gradients) override {
    if (is_stream()) copy(own_states_, start_states());
    const DeviceSpan<const TokenLoss> losses =
        network_->train(sources_, targets_, dropout_, state, gradients);
    if (is_stream()) {
      network_->decoder().carry_state();
      copy(start_states(), own_states_);
    }
    return losses;
  }

  double score(const Minibatch& lines) override {
    std::vector<Real> scores;
    if (is_stream()) {
      forced_decoder_.restart_stream();
      scores = forced_decoder_.score_stream(lines.targets.front(), {}).scores;
    } else {
      std::vector<ForcedLine> forced;
      for (const Sequence target : lines.targets)
        forced.push_back({lines.sources.empty() ? 0 : std::ssize(forced), target});
      scores = forced_decoder_.score(lines.sources, forced, {}).scores;
    }
    return std::accumulate(scores.begin(), scores.end(), 0.0);
  }

  void free_activations() override {
    network_.emplace(weights_, output_);
    carried_buffer_ = {};
  }

  // What truncated BPTT carries from step to step, for the rows of all parts. A rank keeps up only its own.
  Vector carried_states() { return carried_buffer_(parts_in_batch() * start_states().size()); }
  Vector start_states() { return network_->decoder().start(rows_of_part()).all.span(); }
  Index state_width() { return start_states().size() / rows_of_part(); }

  RecurrentWeights& weights_;
  const LstmDropout dropout_;
  const OutputTraining output_;
  std::optional<RecurrentNetwork> network_{std::in_place, weights_, output_};
  ForcedDecoder forced_decoder_;
  SourceBatch sources_;
  TargetBatch targets_;
  Workspace<Real> carried_buffer_;
  Vector own_states_;
};

}  // namespace

std::unique_ptr<TrainingTask> make_lstm_task(Seq2SeqModel& model, TaskData data, LstmDropout dropout,
                                             OutputTraining output) {
  return std::make_unique<LstmTrainingTask>(model, std::move(data), dropout, std::move(output));
}

}  // namespace weft
