// The hypotheses of one line during a search: which go on, which are finished, and how they rank.
#pragma once

#include "base/choices.h"
#include "recurrent/stepper.h"

namespace weft {

enum class Ensembling { mean, log };
inline Names names_of(Ensembling) { return {"mean", "log"}; }

struct SearchSettings {
  int beam = 5;
  double length_penalty = 1, word_bonus = 0;
  double min_ratio = 0, max_ratio = 3;
  Ensembling ensembling = Ensembling::mean;
  std::vector<double> mix{};  // a weight for each model, summing to 1; none for equal ones
  bool bans_unknown = false, aligns = false;
};

struct Hypothesis {
  std::vector<Id> words;          // without </s>
  std::vector<Id> aligned;        // on request, a position in the first present source for each word
  std::vector<double> of_models;  // ln P, with that of </s>
  double score = 0;               // ln P under the ensemble; once it is finished, the score that ranks it
};

// The words with which each row of a step might go on. A row's last is </s>, and the others may be no_word.
struct Offers {
  Index per_row = 0;
  std::vector<Id> words;
  std::vector<double> scores;                // of the ensemble
  std::vector<std::vector<Real>> of_models;  // like the words
  std::vector<Id> aligned;                   // for each row, on request
};

class Beam {
 public:
  // The length is that of the line's longest source, without </s>. `space` is a token that spells nothing, or
  // no_word.
  Beam(const SearchSettings& settings, Index source_length, Id space);

  Index live() const { return std::ssize(live_); }

  // The live hypotheses are the rows from `first_row` on. Adds those that go on to `next`.
  void extend(const Offers& offers, Id first_row, Id line, Branches& next);

  // The best first.
  std::vector<Hypothesis> take_finished();

 private:
  void finish(Hypothesis hypothesis);

  const SearchSettings& settings_;
  Id space_;
  size_t longest_, shortest_;
  std::vector<Hypothesis> live_, finished_;
};

}  // namespace weft
