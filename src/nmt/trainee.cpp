// A translation model and its texts.
#include "nmt/trainee.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/checksum.h"

namespace weft {
namespace {

constexpr const char* carried_name = "training.stream-state";

OutputTraining with_counts_of(const ParallelText& text, const OutputParameters& layer,
                              OutputTraining output) {
  if (layer.kind != OutputKind::nce) return output;
  output.counts.assign(layer.words(), 0);
  for (const Id word : text.sides.back().all()) ++output.counts[word];
  return output;
}

// The longest of the lines, rounded up to one of a few lengths between one power of two and the next.
Index padded_length(std::span<const Line> lines) {
  constexpr size_t choices = 8;
  size_t longest = 1;
  for (const Line line : lines) longest = std::max(longest, line.size());
  return round_up(static_cast<Index>(longest),
                  static_cast<Index>(std::max<size_t>(1, std::bit_floor(longest) / choices)));
}

}  // namespace

TranslationTrainee::TranslationTrainee(TranslationModel& model, TranslationTexts texts,
                                       const Batching& batching, double dropout, OutputTraining output,
                                       Metadata options)
    : model_(model),
      texts_(std::move(texts)),
      options_(std::move(options)),
      dropout_(dropout),
      lines_in_batch_(batching.stream_steps > 0 ? batching.lines
                                                : std::min(batching.lines, texts_.training.rows())),
      is_stream_(batching.stream_steps > 0),
      batches_(make_batches(texts_.training, batching, model.opener())),
      network_(model.network, with_counts_of(texts_.training, model.network.output, std::move(output))),
      forcer_(model),
      stream_scorer_(model) {}

// The CPU works only on the rows that real tokens need. A card is bound by its many small launches instead,
// so its batches are padded to a few shapes that it can record.
Index TranslationTrainee::send(BatchLines lines) {
  Index source_steps = 0, target_steps = 0;
  if (!device_is_host()) {
    source_steps = padded_length(lines.sources);
    target_steps = is_stream_ ? std::ssize(lines.targets.front()) : padded_length(lines.targets);
    lines.sources.resize(lines_in_batch_ * model_.sources());
    lines.targets.resize(lines_in_batch_);
  }
  if (model_.sources() > 0) sources_.set(lines.sources, model_.sources(), source_steps);
  targets_.set(lines.targets, lines.openers, target_steps);
  return source_steps << 32 | target_steps;
}

Index TranslationTrainee::prepare_batch(Index epoch, Index batch) {
  carries_state_ = is_stream_;
  if (is_stream_ && batch == 0) fill_zero(carried_state());
  return send(batches_->take(epoch, batch));
}

void TranslationTrainee::prepare_largest_batch() {
  carries_state_ = false;
  send(batches_->largest());
}

// A language model that is no stream starts from the zeros that its start is born with.
DeviceSpan<const Outcome> TranslationTrainee::find_gradients(StepView state, ParameterValues& gradients) {
  const DeviceSpan<const Outcome> outcomes = network_.train(sources_, targets_, dropout_, state, gradients);
  if (carries_state_) network_.decoder().go_on_from(targets_.side.lasts);
  return outcomes;
}

// What scoring needs depends on the lengths of the lines, so a rehearsal leaves out only the rest of a
// stream.
Validation TranslationTrainee::validate(bool is_rehearsal) {
  constexpr size_t enough_of_a_stream = 1024;
  const ParallelText& text = texts_.validation;
  std::vector<Real> scores;
  if (is_stream_) {
    const Line all = text.sides.back().all();
    stream_scorer_.restart();
    scores =
        stream_scorer_.score(is_rehearsal ? all.first(std::min(all.size(), enough_of_a_stream)) : all, {})
            .scores;
  } else {
    std::vector<Line> sources;
    std::vector<ForcedLine> lines;
    for (Index row = 0; row < text.rows(); ++row) {
      for (int side = 0; side < text.sources(); ++side) sources.push_back(text.source(row, side));
      lines.push_back({text.sources() > 0 ? row : 0, text.target(row)});
    }
    scores = forcer_.score(sources, lines, {}).scores;
  }
  return {std::exp(-std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size())),
          ""};
}

ModelFile TranslationTrainee::describe() const {
  ModelFile file = model_.describe();
  file.options.insert(options_.begin(), options_.end());
  return file;
}

void TranslationTrainee::save_carried(ModelFile& checkpoint) {
  if (is_stream_) checkpoint.add(carried_name, {carried_state().size()}, download(carried_state()));
}

void TranslationTrainee::load_carried(const ModelFile& checkpoint) {
  if (is_stream_) upload(checkpoint.get<float>(carried_name, {carried_state().size()}), carried_state());
}

std::string TranslationTrainee::fingerprint() const {
  Checksum sum;
  sum.add(model_.describe().checksum());
  for (const ParallelText* text : {&texts_.training, &texts_.validation}) {
    for (const NumberedLines& side : text->sides) sum.add_values(side.all());
  }
  return sum.text();
}

}  // namespace weft
