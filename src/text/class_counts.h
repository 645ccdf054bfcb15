// K(v, k), how often a word of class k follows the word v, laid out to try one word in all classes at once.
#pragma once

#include <span>
#include <vector>

#include "text/bigrams.h"
#include "text/x_log_x.h"

namespace weft {

// A word is given as the bigrams that end in it. Its "fit" to a class is what the sum of f(K) gains when the
// word, taken out of its own class, joins that one.
class ClassCounts {
 public:
  ClassCounts(const Bigrams& bigrams, std::span<const Id> class_of, Id classes);

  // The word's fit to each class, less a constant, and only as exact as a float.
  void estimate_fits(std::span<const Bigram> word, Id own_class, std::span<float> fits) const;

  // What the sum of f(K) would gain by the move.
  double gain(std::span<const Bigram> word, Id from, Id to) const;
  void move(std::span<const Bigram> word, Id from, Id to);

 private:
  // Most words are followed by a few classes, and their rows list those. The others have dense rows.
  struct Row {
    Index start;  // in `cells_`, or in the two dense tables
    Id size;      // the cells in use
    BigramCount total;
    bool is_dense;
  };

  struct Cell {
    Id word_class;
    BigramCount count;
  };

  void lay_out_rows(const Bigrams& bigrams, Id classes);
  std::span<const Cell> cells_of(const Row& row) const {
    return {cells_.data() + row.start, size_t(row.size)};
  }
  Index count(const Row& row, Id word_class) const;
  void add(Row& row, Id word_class, Index amount);
  void prefetch_cells(const Row& row) const;
  void add_dense_fits(const Row& row, Index n, Id own_class, std::span<float> fits) const;
  void add_sparse_fits(const Row& row, Index n, Id own_class, std::span<float> fits) const;

  XLogX f_;
  std::vector<Row> rows_;
  std::vector<Cell> cells_;
  std::vector<BigramCount> dense_counts_;
  std::vector<float> dense_rises_;  // d(K, 1): most bigrams occur once, and then cost one sum of vectors
};

}  // namespace weft
