// Sorts the words of a vocabulary into classes.
#include "text/classes.h"

#include <algorithm>
#include <cmath>

#include "base/progress.h"
#include "text/exchange.h"

namespace weft {

Id default_class_count(const Vocabulary& vocabulary) {
  return static_cast<Id>(std::lround(std::sqrt(vocabulary.size())));
}

std::vector<Id> frequency_classes(const Vocabulary& vocabulary, Id classes) {
  classes = std::clamp(classes, 1, vocabulary.size());
  const auto mass = [&](Id word) { return std::sqrt(static_cast<double>(vocabulary.counts()[word])); };
  const std::vector<Id> words = ranked_ids(vocabulary);
  double total = 0, sum = 0;
  for (const Id word : words) total += mass(word);

  std::vector<Id> class_of(words.size());
  Id current = 0, words_left = vocabulary.size();
  for (const Id word : words) {
    class_of[word] = current;
    sum += mass(word);
    const Id classes_left = classes - 1 - current;
    const bool is_full = sum * classes > total * (current + 1);
    const bool needs_every_word = --words_left == classes_left;  // equal counts can bring this about
    if (classes_left > 0 && (is_full || needs_every_word)) ++current;
  }
  return class_of;
}

std::vector<Id> exchange_classes(const Vocabulary& vocabulary, std::span<const Id> text, Id classes) {
  constexpr int most_passes = 15;
  constexpr double least_gain = 1e-3;  // in nats a token: a thousandth of the perplexity
  Progress progress("clustering", most_passes, "passes");
  Exchange exchange(vocabulary, text, std::clamp(classes, 1, vocabulary.size()));
  for (int pass = 1; pass <= most_passes; ++pass) {
    if (exchange.pass() <= least_gain * static_cast<double>(text.size())) break;
    progress.update(pass);
  }
  return exchange.classes();
}

}  // namespace weft
