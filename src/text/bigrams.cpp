// Counts bigrams by sorting, with no hash table.
#include "text/bigrams.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "text/scan.h"

namespace weft {
namespace {

std::vector<Index> count_occurrences(std::span<const Id> text, Id words) {
  constexpr Index most = std::numeric_limits<BigramCount>::max();
  std::vector<Index> counts(words);
  for (const Id word : text) ++counts[word];
  if (*std::max_element(counts.begin(), counts.end()) > most)
    throw Error("a word occurs more than {} times; make the classes from a part of the text",
                show_count(most));
  return counts;
}

// `counts` has a zero for each word, before and after. Overwrites `contexts`.
std::vector<Bigram> tally(std::span<Id> contexts, std::vector<BigramCount>& counts) {
  size_t distinct = 0;
  for (const Id context : contexts) {
    contexts[distinct] = context;
    distinct += counts[context]++ == 0 ? 1 : 0;
  }
  std::vector<Bigram> bigrams(distinct);
  for (size_t i = 0; i < distinct; ++i) bigrams[i] = {contexts[i], std::exchange(counts[contexts[i]], 0)};
  return bigrams;
}

}  // namespace

Bigrams::Bigrams(std::span<const Id> text, Id words)
    : occurrences_(count_occurrences(text, words)), lists_(words) {
  require_memory(2.0 * static_cast<double>(text.size_bytes()), "the bigrams",
                 "make the classes from a part of the text");
  std::vector<Index> places(words);
  std::inclusive_scan(occurrences_.begin(), occurrences_.end(), places.begin());
  std::vector<Id> contexts(text.size());  // of every token, grouped by its word
  Id before = end_id;
  for (const Id word : text) contexts[--places[word]] = std::exchange(before, word);

  std::vector<std::vector<BigramCount>> scratch(thread_count());
  parallel_for(words, [&](Index word, int worker) {
    scratch[worker].resize(words);
    lists_[word] = tally(std::span(contexts).subspan(places[word], occurrences_[word]), scratch[worker]);
  });
}

}  // namespace weft
