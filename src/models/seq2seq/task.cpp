// Feeds an encoder-decoder its batches, and validates it by perplexity and BLEU.
#include "models/seq2seq/task.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "decode/beam_search.h"
#include "models/seq2seq/ensemble.h"

namespace weft {
namespace {

// The lines of one rank after another.
Names all_gather_lines(const Names& own) {
  std::string text;
  for (const std::string& line : own) text += line + '\n';
  const std::vector<size_t> sizes = all_gather_object(text.size());
  const size_t each = std::ranges::max(sizes);
  std::string all(each * world_size(), '\0');
  all.replace(each * rank(), text.size(), text);
  all_gather_bytes(std::as_writable_bytes(std::span(all)));
  Names lines;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (size_t at = each * i; at < each * i + sizes[i]; at += lines.back().size() + 1)
      lines.push_back(all.substr(at, all.find('\n', at) - at));
  }
  return lines;
}

}  // namespace

Seq2SeqTask::Seq2SeqTask(const Seq2SeqModel& model, TaskData data)
    : model_(model), data_(std::move(data)), batches_(make_batches(corpus(), data_.batching, model.bos())) {}

void Seq2SeqTask::set_parts(Index count) {
  parts_ = count;
  free_activations();
}

// A rank that has only its shard cannot count the lines of the others, and takes the usual number.
Index Seq2SeqTask::prepare_batch(Index epoch, Index batch) {
  batch_ = batches_->take(epoch, batch);
  starts_epoch_ = batch == 0;
  const auto lines = static_cast<Id>(batches_->is_sharded() ? divide_up(corpus().rows(), batches_->count())
                                                            : std::ssize(batch_.targets));
  if (std::exchange(uploaded_line_count_, lines) != lines) upload(std::array{lines}, line_count_.span());
  return prepare_part(0);
}

Index Seq2SeqTask::prepare_part(Index part) {
  return send_part(batch_, batches_->is_sharded() ? part : rank() * parts_ + part, starts_epoch_);
}

void Seq2SeqTask::prepare_largest_batch() { send_part(batches_->largest(), 0, /*starts_epoch=*/true); }

Index Seq2SeqTask::send_part(const Minibatch& batch, Index number, bool starts_epoch) {
  const Index lines = std::ssize(batch.targets);
  RowRange rows{number * rows_of_part(), rows_of_part()};
  if (data_.batching.tokens > 0) {
    rows.first = divide_up(number * lines, parts_in_batch());
    rows.count = divide_up((number + 1) * lines, parts_in_batch()) - rows.first;
  }
  const Index count = std::min(rows.count, lines - rows.first);
  is_part_empty_ = count <= 0;
  if (is_part_empty_) return -1;
  Minibatch own = batch;
  own.keep({rows.first, count}, model_.sources());
  const Index before = batches_->is_sharded() ? rank() * max_lines() : 0;
  return set_batch({std::move(own), before + rows.first, batch, rows, starts_epoch});
}

DeviceSpan<const TokenLoss> Seq2SeqTask::forward_backward(StepView state, ParameterValues& gradients) {
  if (!is_part_empty_) return train(state, gradients);
  fill_zero(gradients.all());
  return {};
}

Validation Seq2SeqTask::validate(bool is_dry_run) {
  std::array<double, 2> own{};  // ln P and tokens
  for (const Minibatch& lines : own_validation(is_dry_run)) {
    own[0] += score(lines);
    for (const Sequence target : lines.targets) own[1] += static_cast<double>(target.size());
  }
  if (is_dry_run) return {1, ""};
  double sum = 0, tokens = 0;
  for (const auto& [rank_sum, rank_tokens] : all_gather_object(own)) {
    sum += rank_sum;
    tokens += rank_tokens;
  }
  Validation result{std::exp(-sum / tokens), ""};
  if (data_.bleu && std::isfinite(result.perplexity))
    result.bleu = data_.bleu(all_gather_lines(translate_validation()), data_.texts.references);
  return result;
}

// Memory depends on the lengths of the lines, so a dry run shortens only a stream.
// A stream cannot be cut without changing its scores, so the first rank takes all of it.
std::vector<Minibatch> Seq2SeqTask::own_validation(bool is_dry_run) const {
  constexpr size_t enough_of_a_stream = 1024;
  const ParallelText& text = data_.texts.validation;
  std::vector<Minibatch> batches;
  if (is_stream()) {
    const Sequence all = text.sides.back().all();
    if (is_first_rank())
      batches.push_back(
          {{}, {is_dry_run ? all.first(std::min(all.size(), enough_of_a_stream)) : all}, {model_.bos()}});
    return batches;
  }
  const Index most = data_.batching.tokens > 0 ? data_.batching.tokens / (world_size() * parts_) : INT64_MAX;
  for (Index row = rank(), tokens = 0; row < text.rows(); row += world_size()) {
    tokens += std::ssize(text.target(row));
    if (batches.empty() || tokens > most) {
      batches.emplace_back();
      tokens = std::ssize(text.target(row));
    }
    for (int side = 0; side < text.sources(); ++side)
      batches.back().sources.push_back(text.source(row, side));
    batches.back().targets.push_back(text.target(row));
    batches.back().first_inputs.push_back(model_.bos());
  }
  return batches;
}

// Of this rank's lines. A GPU takes as long for a step of a thousand lines as for one of a few. What the
// search needs depends on what the model writes, so no dry run can claim it.
Names Seq2SeqTask::translate_validation() {
  const Shard own = shard_of_rank(data_.texts.validation.rows());
  Names hypotheses(own.count);
  Index batch =
      std::min<Index>(device_is_host() ? 128 : 1024, max_logit_rows(model_.network->output_words()));
  while (!try_within_memory(/*may_fail=*/batch > 1, [&] {
    translate({own.first, own.count}, batch, hypotheses);
  })) {
    free_activations();
    batch /= 2;
  }
  return hypotheses;
}

// By greedy search. A line without a source gets no translation.
void Seq2SeqTask::translate(RowRange rows, Index batch, Names& hypotheses) const {
  const ParallelText& text = data_.texts.validation;
  EnsembleDecoder decoder(
      {std::shared_ptr<const Seq2SeqModel>(std::shared_ptr<void>(), &model_)});  // owns nothing
  for (Index first = 0; first < rows.count; first += batch) {
    std::vector<Sequence> sources;
    std::vector<Index> lines, lengths;
    for (Index line = first; line < std::min(first + batch, rows.count); ++line) {
      Index longest = 0;
      for (int side = 0; side < text.sources(); ++side)
        longest = std::max(longest, std::ssize(text.source(rows.first + line, side)));
      if (longest == 0) continue;
      for (int side = 0; side < text.sources(); ++side)
        sources.push_back(text.source(rows.first + line, side));
      lines.push_back(line);
      lengths.push_back(longest - 1);
    }
    if (lines.empty()) continue;
    const std::vector<std::vector<Hypothesis>> found =
        beam_search(decoder, decoder.start_from_ids({&sources, 1}, std::ssize(lines)), lengths, {.beam = 1});
    for (size_t i = 0; i < lines.size(); ++i) {
      if (!found[i].empty()) hypotheses[lines[i]] = decoder.decode(found[i].front().words);
    }
  }
}

ModelFile Seq2SeqTask::describe() const {
  ModelFile file = model_.describe();
  file.options.insert(data_.options.begin(), data_.options.end());
  return file;
}

std::string Seq2SeqTask::fingerprint() const {
  Checksum sum;
  sum.add(model_.describe().checksum());
  corpus().add_to(sum);
  for (const Sequences& side : data_.texts.validation.sides) sum.add_values(side.all());
  return sum.text();
}

}  // namespace weft
