// Training an LSTM encoder-decoder: the forward and backward pass, and then the task that feeds it.
#include "models/seq2seq/lstm/training.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/checksum.h"
#include "dist/ranks.h"
#include "models/seq2seq/lstm/inference.h"

namespace weft {

DeviceSpan<const TokenLoss> RecurrentNetwork::train(const SourceBatch& sources, const TargetBatch& targets,
                                                    double dropout, StepView state, ParameterValues& d,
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
      });
  ConstAnyMatrix out;
  MemoryGradients dmemory;
  fork_join([&] { out = decoder_.forward(); },
            [&] {
              output_->cast_weight(network_.values, output_->input_dtype(pass.dtype));
              if (shape.sources > 0) dmemory = encoder_.begin_backward(d);
            });

  const DeviceSpan<const TokenLoss> losses = train_output(out, targets.targets, state, dout, d);
  decoder_.backward(d);
  if (shape.sources > 0) {
    fork_join([&] { encoder_.combiners_backward(dstart, d); },
              [&] {
                if (shape.attends()) decoder_.attention().memory_backward(targets.rows_of_lines, dmemory);
                encoder_.keys_backward(d);
              });
    encoder_.stacks_backward(d);
  }
  join_streams();
  decoder_.embedding_backward(d);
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

OutputTraining with_counts_of(const ParallelText& text, const OutputParameters& layer,
                              OutputTraining output) {
  if (layer.kind != OutputKind::nce) return output;
  output.counts.assign(layer.words(), 0);
  for (const Id word : text.sides.back().all()) ++output.counts[word];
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

class LstmTrainingTask final : public TrainingTask {
 public:
  LstmTrainingTask(Seq2SeqModel& model, TrainingData texts, const Batching& batching, double dropout,
                   OutputTraining output, Metadata options)
      : model_(model),
        texts_(std::move(texts)),
        options_(std::move(options)),
        dropout_(dropout),
        lines_in_batch_(batching.stream_steps > 0 ? batching.lines
                                                  : std::min(batching.lines, texts_.training.rows())),
        shard_{rank() * divide_up(lines_in_batch_, world_size()), divide_up(lines_in_batch_, world_size())},
        is_stream_(batching.stream_steps > 0),
        batches_(make_batches(texts_.training, batching, model.bos())),
        whole_count_(1, "a batch"),
        network_(model.lstm(), with_counts_of(texts_.training, model.lstm().output, std::move(output))),
        forced_decoder_(model) {}

  const Layout& layout() const override { return model_.lstm().layout; }
  ParameterValues& weights() override { return model_.lstm().values; }
  Index examples_per_epoch() const override { return batches_->tokens(); }
  Index batches_per_epoch(Index) const override { return batches_->count(); }
  std::string name_of_examples() const override { return "tokens"; }

  Index prepare_batch(Index epoch, Index batch) override {
    carries_state_ = is_stream_;
    if (is_stream_ && batch == 0) fill_zero(state_buffer());
    return send(batches_->take(epoch, batch), shard_.first);
  }

  void prepare_largest_batch() override {
    carries_state_ = false;
    send(batches_->largest(), /*first_line=*/0);
  }

  Ids sequence_count() const override { return count_of_lines_; }

  // Without a stream, a language model starts from zeros: nothing ever writes its initial state.
  DeviceSpan<const TokenLoss> forward_backward(StepView state, ParameterValues& gradients) override {
    const DeviceSpan<const TokenLoss> losses = network_.train(sources_, targets_, dropout_, state, gradients);
    if (carries_state_) network_.decoder().carry_state();
    return losses;
  }

  // Memory depends on the lengths of the lines, so a dry run shortens only a stream.
  // A stream cannot be cut without changing its scores, so the first rank takes all of it.
  Validation validate(bool is_dry_run) override {
    constexpr size_t enough_of_a_stream = 1024;
    std::vector<Real> scores;
    if (!is_stream_) {
      scores = score_own_lines();
    } else if (is_first_rank()) {
      const Sequence all = texts_.validation.sides.back().all();
      forced_decoder_.restart_stream();
      scores = forced_decoder_
                   .score_stream(is_dry_run ? all.first(std::min(all.size(), enough_of_a_stream)) : all, {})
                   .scores;
    }
    const std::array own = {std::accumulate(scores.begin(), scores.end(), 0.0),
                            static_cast<double>(scores.size())};
    double sum = 0, tokens = 0;
    for (const auto& [rank_sum, rank_tokens] : all_gather_object(own)) {
      sum += rank_sum;
      tokens += rank_tokens;
    }
    return {std::exp(-sum / tokens), ""};
  }

  std::string extra_metrics(const LossStats&) const override { return ""; }

  ModelFile describe() const override {
    ModelFile file = model_.describe();
    file.options.insert(options_.begin(), options_.end());
    return file;
  }

  std::vector<float> recurrent_state() override {
    if (!is_stream_) return {};
    const std::vector<Real> own = download(state_buffer());
    std::vector<float> all(own.size() * world_size());
    std::copy(own.begin(), own.end(), all.begin() + rank() * std::ssize(own));
    all_gather_bytes(std::as_writable_bytes(std::span(all)));
    all.resize(own.size() / shard_.count * lines_in_batch_);
    return all;
  }

  void set_recurrent_state(std::span<const float> values) override {
    const Index each = state_buffer().size();
    std::vector<Real> all(values.begin(), values.end());
    all.resize(each * world_size());
    upload(std::span(all).subspan(rank() * each, each), state_buffer());
  }

  std::string fingerprint() const override {
    Checksum sum;
    sum.add(model_.describe().checksum());
    for (const ParallelText* text : {&texts_.training, &texts_.validation}) {
      for (const Sequences& side : text->sides) sum.add_values(side.all());
    }
    return sum.text();
  }

 private:
  // The CPU works only on the rows that real tokens need. A GPU is bound by kernel launches instead,
  // so its batches are padded to a few shapes, each with a CUDA graph.
  Index send(Minibatch lines, Index first_line) {
    const bool is_padded = !device_is_host(), is_sharded = world_size() > 1;
    Index source_steps = 0, target_steps = 0;
    if (is_padded) {
      source_steps = padded_length(lines.sources);
      target_steps = is_stream_ ? std::ssize(lines.targets.front()) : padded_length(lines.targets);
    }
    Packing whole;
    if (is_sharded) {
      whole = is_padded ? Packing(lines_in_batch_, target_steps) : Packing(lines.targets);
      upload(std::array{static_cast<Id>(lines.targets.size())}, whole_count_.span());
    }
    if (is_padded || is_sharded) lines.keep({first_line, shard_.count}, model_.sources());
    if (model_.sources() > 0) sources_.set(lines.sources, model_.sources(), source_steps, first_line);
    targets_.set(lines.targets, lines.first_inputs, target_steps, first_line);
    if (is_sharded) network_.set_shard(whole, targets_.side.packing, first_line, lines.targets);
    count_of_lines_ = is_sharded ? whole_count_.span() : targets_.count_of_lines;
    return source_steps << 32 | target_steps;
  }

  std::vector<Real> score_own_lines() {
    const ParallelText& text = texts_.validation;
    std::vector<Sequence> sources;
    std::vector<ForcedLine> lines;
    for (Index row = rank(); row < text.rows(); row += world_size()) {
      for (int side = 0; side < text.sources(); ++side) sources.push_back(text.source(row, side));
      lines.push_back({text.sources() > 0 ? std::ssize(lines) : 0, text.target(row)});
    }
    return lines.empty() ? std::vector<Real>() : forced_decoder_.score(sources, lines, {}).scores;
  }

  Vector state_buffer() { return network_.decoder().start(shard_.count).all.span(); }

  Seq2SeqModel& model_;
  TrainingData texts_;
  Metadata options_;
  double dropout_;
  Index lines_in_batch_;
  RowRange shard_;  // of each batch; those past its last are empty
  bool is_stream_, carries_state_ = false;
  std::unique_ptr<Batches> batches_;
  SourceBatch sources_;
  TargetBatch targets_;
  Buffer<Id> whole_count_;
  Ids count_of_lines_;  // of the whole batch
  RecurrentNetwork network_;
  ForcedDecoder forced_decoder_;
};

}  // namespace

std::unique_ptr<TrainingTask> make_lstm_task(Seq2SeqModel& model, TrainingData texts,
                                             const Batching& batching, double dropout, OutputTraining output,
                                             Metadata options) {
  return std::make_unique<LstmTrainingTask>(model, std::move(texts), batching, dropout, std::move(output),
                                            std::move(options));
}

}  // namespace weft
