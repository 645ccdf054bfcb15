// The exchange algorithm, on all threads and with one result for any number of them.
#include "text/exchange.h"

#include <algorithm>

#include "base/threads.h"

namespace weft {
namespace {

std::vector<Id> deal_out(const std::vector<Id>& ranked_words, Id classes) {
  std::vector<Id> class_of(ranked_words.size());
  for (Id rank = 0; rank < std::ssize(ranked_words); ++rank) class_of[ranked_words[rank]] = rank % classes;
  return class_of;
}

// The rarer the words, the less their moves disturb each other, and the more of them it takes to be worth
// waking the threads.
size_t batch_size(size_t first_rank) { return 8 + first_rank / 16; }

}  // namespace

Exchange::Exchange(const Vocabulary& vocabulary, std::span<const Id> text, Id classes)
    : bigrams_(text, vocabulary.size()),
      ranked_words_(ranked_ids(vocabulary)),
      class_of_(deal_out(ranked_words_, classes)),
      counts_(bigrams_, class_of_, classes),
      classes_(classes) {
  for (Id word = 0; word < vocabulary.size(); ++word)
    resize_class(class_of_[word], 1, bigrams_.occurrences(word));
}

// The threads look for a batch's best classes while the counts stand still. Then each move is weighed again,
// exactly and after the moves before it, so the objective never falls.
double Exchange::pass() {
  double gain = 0;
  for (size_t rank = 0; rank < ranked_words_.size();) {
    const auto batch =
        std::span(ranked_words_).subspan(rank, std::min(batch_size(rank), ranked_words_.size() - rank));
    const std::vector<Id> proposals = propose_classes(batch);
    for (size_t i = 0; i < batch.size(); ++i) gain += move_if_better(batch[i], proposals[i]);
    rank += batch.size();
  }
  return gain;
}

std::vector<Id> Exchange::propose_classes(std::span<const Id> words) const {
  constexpr Index most_shares = 64;
  const Index shares = std::min(most_shares, std::ssize(words));
  std::vector<Id> proposals(words.size());
  parallel_for(shares, [&](Index share, int) {
    std::vector<float> fits(classes_.size());
    for (Index i = share * std::ssize(words) / shares; i < (share + 1) * std::ssize(words) / shares; ++i)
      proposals[i] = best_class(words[i], fits);
  });
  return proposals;
}

// A class is worth the word's fit less d(R, n). That is at least n d(R, 1), which rules out nearly every
// class without a logarithm.
Id Exchange::best_class(Id word, std::span<float> fits) const {
  const Id own = class_of_[word];
  const Index n = bigrams_.occurrences(word);
  if (classes_[own].words == 1) return own;
  counts_.estimate_fits(bigrams_.ending_in(word), own, fits);

  Id best = own;
  double best_worth = fits[own] - f_.rise(classes_[own].tokens - n, n);
  for (Id k = 0; k < std::ssize(fits); ++k) {
    if (fits[k] - static_cast<float>(n) * classes_[k].rise <= best_worth) continue;
    if (const double worth = fits[k] - f_.rise(classes_[k].tokens, n); worth > best_worth) {
      best = k;
      best_worth = worth;
    }
  }
  return best;
}

double Exchange::move_if_better(Id word, Id to) {
  constexpr double rounding = 1e-6;  // a gain below this may be a tie
  const Id from = class_of_[word];
  if (to == from || classes_[from].words == 1) return 0;
  const Index n = bigrams_.occurrences(word);
  const double gain = counts_.gain(bigrams_.ending_in(word), from, to) - f_.rise(classes_[to].tokens, n) +
                      f_.rise(classes_[from].tokens - n, n);
  if (gain <= rounding) return 0;

  counts_.move(bigrams_.ending_in(word), from, to);
  resize_class(from, -1, -n);
  resize_class(to, 1, n);
  class_of_[word] = to;
  return gain;
}

void Exchange::resize_class(Id word_class, Id words, Index tokens) {
  Class& changed = classes_[word_class];
  changed.words += words;
  changed.tokens += tokens;
  changed.rise = static_cast<float>(f_.rise(changed.tokens, 1));
}

}  // namespace weft
