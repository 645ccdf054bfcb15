// How often each class follows each word.
#include "text/class_counts.h"

#include <algorithm>

#include "base/machine.h"

namespace weft {

ClassCounts::ClassCounts(const Bigrams& bigrams, std::span<const Id> class_of, Id classes) {
  lay_out_rows(bigrams, classes);
  for (Id word = 0; word < bigrams.words(); ++word) {
    for (const auto [context, n] : bigrams.ending_in(word)) add(rows_[context], class_of[word], n);
  }
}

// A sparse row has room for a cell for each distinct word that follows, so it never has to grow.
void ClassCounts::lay_out_rows(const Bigrams& bigrams, Id classes) {
  rows_.resize(bigrams.words());
  for (Id word = 0; word < bigrams.words(); ++word) {
    for (const auto [context, n] : bigrams.ending_in(word)) {
      ++rows_[context].size;
      rows_[context].total += n;
    }
  }
  Index dense = 0, sparse = 0;
  for (Row& row : rows_) {
    const Id followers = std::exchange(row.size, 0);
    row.is_dense = 2 * followers >= classes;
    Index& used = row.is_dense ? dense : sparse;
    row.start = used;
    used += row.is_dense ? classes : followers;
  }
  require_memory(static_cast<double>(dense + sparse) * sizeof(Cell), "the counts of the classes",
                 "make the classes from a part of the text");
  cells_.resize(sparse);
  dense_counts_.resize(dense);
  dense_rises_.resize(dense);
}

void ClassCounts::estimate_fits(std::span<const Bigram> word, Id own_class, std::span<float> fits) const {
  constexpr size_t ahead = 3;  // the rows of rare words are seldom in the cache
  std::fill(fits.begin(), fits.end(), 0.0F);
  for (size_t i = 0; i < word.size(); ++i) {
    if (i + 2 * ahead < word.size()) __builtin_prefetch(&rows_[word[i + 2 * ahead].context]);
    if (i + ahead < word.size()) prefetch_cells(rows_[word[i + ahead].context]);
    const auto [context, n] = word[i];
    const Row& row = rows_[context];
    row.is_dense ? add_dense_fits(row, n, own_class, fits) : add_sparse_fits(row, n, own_class, fits);
  }
}

void ClassCounts::prefetch_cells(const Row& row) const {
  if (!row.is_dense) __builtin_prefetch(cells_.data() + row.start);
}

void ClassCounts::add_dense_fits(const Row& row, Index n, Id own_class, std::span<float> fits) const {
  const BigramCount* const counts = &dense_counts_[row.start];
  const float* const rises = &dense_rises_[row.start];
  const float own_fit = fits[own_class] + static_cast<float>(f_.rise(counts[own_class] - n, n));
  if (n == 1) {
    for (size_t k = 0; k < fits.size(); ++k) fits[k] += rises[k];
  } else {
    f_.add_rises(counts, row.total, n, fits);
  }
  fits[own_class] = own_fit;
}

// Leaving out d(0, n) everywhere spares the classes that the row does not list.
void ClassCounts::add_sparse_fits(const Row& row, Index n, Id own_class, std::span<float> fits) const {
  const double of_absent_class = f_(n);
  for (const auto [k, count] : cells_of(row))
    fits[k] += static_cast<float>(f_.rise(count - (k == own_class ? n : 0), n) - of_absent_class);
}

double ClassCounts::gain(std::span<const Bigram> word, Id from, Id to) const {
  double sum = 0;
  for (const auto [context, n] : word)
    sum += f_.rise(count(rows_[context], to), n) - f_.rise(count(rows_[context], from) - n, n);
  return sum;
}

void ClassCounts::move(std::span<const Bigram> word, Id from, Id to) {
  for (const auto [context, n] : word) {
    add(rows_[context], from, -Index{n});
    add(rows_[context], to, n);
  }
}

Index ClassCounts::count(const Row& row, Id word_class) const {
  if (row.is_dense) return dense_counts_[row.start + word_class];
  for (const Cell& cell : cells_of(row)) {
    if (cell.word_class == word_class) return cell.count;
  }
  return 0;
}

void ClassCounts::add(Row& row, Id word_class, Index amount) {
  if (row.is_dense) {
    const Index place = row.start + word_class;
    dense_counts_[place] += amount;
    dense_rises_[place] = static_cast<float>(f_.rise(dense_counts_[place], 1));
    return;
  }
  Cell* const cells = &cells_[row.start];
  Id place = 0;
  while (place < row.size && cells[place].word_class != word_class) ++place;
  if (place == row.size) cells[row.size++] = {word_class, 0};
  cells[place].count += amount;
  if (cells[place].count == 0) cells[place] = cells[--row.size];
}

}  // namespace weft
