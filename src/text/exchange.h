// The exchange algorithm: moves one word at a time to the class where it makes the text likeliest.
#pragma once

#include <span>
#include <vector>

#include "text/class_counts.h"
#include "text/vocabulary.h"

namespace weft {

// The model is P(w | v) = P(class of w | v) P(w | class of w), for the word v before w. That is a class
// softmax with one word of history: it has classes only on the side that is predicted. With f(x) = x ln x,
// its log likelihood is, but for a constant, the objective
//     sum of f(K(v, k)) - sum of f(R(k)),
// where K(v, k) counts the tokens of class k after v, and R(k) all the tokens of class k.
class Exchange {
 public:
  // Starts the word of rank i in class i mod `classes`, of which there must be no more than words.
  Exchange(const Vocabulary& vocabulary, std::span<const Id> text, Id classes);

  // Visits the words by falling count, and returns what the objective gained. No class is left empty.
  double pass();

  const std::vector<Id>& classes() const { return class_of_; }

 private:
  struct Class {
    Id words = 0;
    Index tokens = 0;  // R
    float rise = 0;    // d(R, 1)
  };

  std::vector<Id> propose_classes(std::span<const Id> words) const;
  Id best_class(Id word, std::span<float> fits) const;
  double move_if_better(Id word, Id to);
  void resize_class(Id word_class, Id words, Index tokens);

  XLogX f_;
  Bigrams bigrams_;
  std::vector<Id> ranked_words_, class_of_;
  ClassCounts counts_;
  std::vector<Class> classes_;
};

}  // namespace weft
