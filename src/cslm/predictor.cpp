// Runs n-grams from the host through a model.
#include "cslm/predictor.h"

#include <algorithm>

#include "base/threads.h"

namespace weft {
namespace {

template <class T>
void append(const std::vector<T>& more, std::vector<T>& all) {
  all.insert(all.end(), more.begin(), more.end());
}

}  // namespace

void Ngrams::add_line(std::span<const Id> words, Id before, int width) {
  for (Index at = 0; at < std::ssize(words); ++at) {
    for (Index place = at - width; place < at; ++place)
      contexts.push_back(place >= 0 ? words[place] : place == -1 ? before : no_word);
    targets.push_back(words[at]);
  }
}

Predictor::Predictor(const CslmModel& model)
    : model_(model),
      network_(model),
      contexts_(largest_batch * model.architecture.width(), "a batch"),
      targets_(largest_batch, "a batch"),
      outcomes_(largest_batch, "a batch") {}

void Predictor::for_each_batch(const Ngrams& ngrams, Index scores_per_row,
                               const std::function<void(Index, ConstMatrix, Ids)>& body) {
  constexpr Index most_scores = 1 << 24;
  const Index batch = std::clamp<Index>(most_scores / scores_per_row, 16, largest_batch);
  const Index width = model_.architecture.width();
  for (Index first = 0; first < ngrams.size(); first += batch) {
    const Index rows = std::min(batch, ngrams.size() - first);
    upload(std::span(ngrams.contexts).subspan(first * width, rows * width), contexts_.span());
    upload(std::span(ngrams.targets).subspan(first, rows), targets_.span());
    body(first, network_.encode(contexts_.span().part(0, rows * width)), targets_.span().part(0, rows));
  }
}

std::vector<Outcome> Predictor::outcomes(const Ngrams& ngrams) {
  std::vector<Outcome> all;
  for_each_batch(ngrams, model_.output.largest_class(), [&](Index, ConstMatrix h, Ids targets) {
    const DeviceSpan<Outcome> of_batch = outcomes_.span().part(0, h.rows());
    network_.output().score(model_.weights, h, targets, of_batch);
    append(download(of_batch), all);
  });
  return all;
}

std::vector<Real> Predictor::raw_scores(const Ngrams& ngrams) {
  std::vector<Real> all;
  for_each_batch(ngrams, 1, [&](Index, ConstMatrix h, Ids targets) {
    append(download(network_.output().score_raw(model_.weights, h, targets)), all);
  });
  return all;
}

void Predictor::distributions(const Ngrams& ngrams,
                              const std::function<void(Index, std::span<const Real>)>& take) {
  const Index words = model_.output.words();
  for_each_batch(ngrams, words, [&](Index first, ConstMatrix h, Ids) {
    const std::vector<Real> scores = download(network_.output().score_all(model_.weights, h));
    parallel_for(h.rows(),
                 [&](Index row, int) { take(first + row, std::span(scores).subspan(row * words, words)); });
  });
}

}  // namespace weft
