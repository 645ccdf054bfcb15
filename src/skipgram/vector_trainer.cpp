// Trains word vectors on a corpus.
#include "skipgram/vector_trainer.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/messages.h"
#include "base/numbers.h"
#include "skipgram/chunks.h"

namespace weft {
namespace {

double mean(double total, Index count) { return count > 0 ? total / static_cast<double>(count) : 0; }

// As a multiple of the loss of mere guessing, which costs ln 2 a decision.
double relative_loss(const SkipgramTally& tally) {
  return mean(tally.loss, tally.decisions) / std::numbers::ln2;
}

std::vector<Chunk> all_chunks(const IdStore& text, int window) {
  std::vector<Chunk> chunks;
  std::vector<Id> room;
  for (Index block = 0, at = 0; block < text.blocks(); at += text.size(block++))
    cut_into_chunks(text.get(block, room), at, skipgram_grain().ids_per_chunk, window, chunks);
  return chunks;
}

bool is_finite(const WordVectors& vectors) {
  int broken = 0;
  for (const float value : vectors.values) broken |= static_cast<int>(!std::isfinite(value));
  return broken == 0;
}

}  // namespace

VectorTrainer::VectorTrainer(Corpus& corpus, const SkipgramSettings& settings, bool want_contexts)
    : words_(corpus.vocabulary.words()),
      settings_(settings),
      want_contexts_(want_contexts),
      total_(corpus.size() * settings.epochs),
      chunks_(all_chunks(corpus.blocks, settings.window)),
      device_chunks_(std::ssize(chunks_), "the order of the text"),
      model_(corpus, settings) {
  // The results need room on the host, and finding that out after the training would lose it. Where the
  // tables are on the host too, one of the copies takes the place of a table that is no longer needed.
  const int copies = (want_contexts ? 2 : 1) - (device_is_host() ? 1 : 0);
  require_memory(static_cast<double>(settings.size) * sizeof(float) * words_.size() * copies,
                 "the finished vectors", "choose a smaller size or vocabulary, or allow more memory");
}

TrainedVectors VectorTrainer::train(TrainingLog& log) {
  run_epochs(log);
  log.close();
  TrainedVectors result;
  if (!want_contexts_) model_.drop_output();
  result.words = {words_, settings_.size, model_.take_input()};
  if (want_contexts_) result.contexts = {words_, settings_.size, model_.take_noise_output()};
  // The loss cannot show what the very last updates did.
  if (!is_finite(result.words) || !is_finite(result.contexts)) throw diverged(settings_.epochs);
  return result;
}

void VectorTrainer::run_epochs(TrainingLog& log) {
  const Stopwatch clock;
  Progress progress("training", total_, "words");
  Index predictions = 0;
  for (int epoch = 1; epoch <= settings_.epochs; ++epoch) {
    const Stopwatch epoch_clock;
    const SkipgramTally tally = run_epoch(epoch, progress);
    const double speed = static_cast<double>(model_.task().text.size()) / epoch_clock.seconds();
    const double loss = mean(tally.loss, tally.predictions);
    note("epoch {}/{}: {} words/s, loss {:.4f}", epoch, settings_.epochs, show_amount(speed), loss);
    log.add({epoch, done_, clock.seconds(), rate_after(done_), loss, speed});
    predictions += tally.predictions;
    // A sound tree stays close to guessing, since its branches are about equally likely.
    if (epoch == settings_.epochs && relative_loss(tally) > 1.25)
      warn("the last epoch did worse than guessing, so the vectors are poor; set {} lower than {}",
           settings_.rate_name, settings_.first_rate());
  }
  if (predictions == 0 && settings_.epochs > 0)
    warn(
        "no line kept two words, so the vectors are untrained; put a sentence on each line, or subsample "
        "less");
}

SkipgramTally VectorTrainer::run_epoch(int epoch, Progress& progress) {
  const std::uint64_t key = random_bits(settings_.seed, epoch);
  plan_epoch(random_bits(key, 0));
  SkipgramTally tally;
  const Index per_call = skipgram_grain().chunks_per_call;
  for (Index first = 0; first < std::ssize(chunks_); first += per_call) {
    const Index count = std::min(per_call, std::ssize(chunks_) - first);
    tally += train_skipgram(model_.task(), device_chunks_.span().part(first, count), random_bits(key, 1));
    // Vectors can be ruined long before they overflow.
    if (!(relative_loss(tally) < 3)) throw diverged(epoch);
    for (const Chunk& chunk : std::span(chunks_).subspan(first, count)) done_ += chunk.words();
    progress.update(done_, mean(tally.loss, tally.predictions));
  }
  return tally;
}

void VectorTrainer::plan_epoch(std::uint64_t key) {
  shuffle(std::span(chunks_), key);
  Index words = done_;
  for (Chunk& chunk : chunks_) {
    chunk.rate = static_cast<float>(rate_after(words));
    words += chunk.words();
  }
  upload(chunks_, device_chunks_.span());
}

double VectorTrainer::rate_after(Index words) const {
  constexpr double floor = 1e-4;
  return settings_.first_rate() *
         std::max(floor, 1 - static_cast<double>(words) / static_cast<double>(total_ + 1));
}

Error VectorTrainer::diverged(int epoch) const {
  return Error("training diverged in epoch {}, so no vectors were written; set {} lower than {}", epoch,
               settings_.rate_name, settings_.first_rate());
}

}  // namespace weft
