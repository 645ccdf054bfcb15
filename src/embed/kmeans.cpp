// Sorts words into classes by their vectors.
#include "embed/kmeans.h"

#include <algorithm>
#include <functional>

#include "base/progress.h"
#include "base/threads.h"
#include "compute/host_product.h"
#include "embed/geometry.h"

namespace weft {
namespace {

constexpr int rounds = 10;
constexpr Id rows_per_product = 128;

// Of the classes that are not empty, in rising order.
struct Centres {
  std::vector<Id> classes;
  std::vector<float> values;
};

Centres find_centres(const WordVectors& vectors, const std::vector<Id>& class_of, Id classes) {
  std::vector<std::vector<Id>> members(classes);
  for (Id row = 0; row < vectors.rows(); ++row) members[class_of[row]].push_back(row);
  Centres centres;
  for (Id each = 0; each < classes; ++each) {
    if (!members[each].empty()) centres.classes.push_back(each);
  }
  centres.values.resize(centres.classes.size() * vectors.size);
  parallel_for(std::ssize(centres.classes), [&](Index centre, int) {
    const std::span<float> sum = std::span(centres.values).subspan(centre * vectors.size, vectors.size);
    for (const Id row : members[centres.classes[centre]])
      std::transform(sum.begin(), sum.end(), vectors.row(row).begin(), sum.begin(), std::plus());
    scale_to_unit(sum);
  });
  return centres;
}

// `rough` is the row's product with each centre.
Id closest_class(std::span<const float> row, const Centres& centres, std::span<const float> rough) {
  const double doubt = 2 * product_error(std::ssize(row)) * length(row);
  const double bar = *std::max_element(rough.begin(), rough.end()) - doubt;
  size_t best = 0;
  double best_score = -std::numeric_limits<double>::infinity();
  for (size_t centre = 0; centre < rough.size(); ++centre) {
    if (rough[centre] < bar) continue;
    const double score = dot(row, std::span(centres.values).subspan(centre * row.size(), row.size()));
    if (score > best_score) {
      best = centre;
      best_score = score;
    }
  }
  return centres.classes[best];
}

void move_rows(const WordVectors& vectors, const Centres& centres, std::vector<Id>& class_of) {
  const size_t width = centres.classes.size();
  std::vector<std::vector<float>> scratch(thread_count());
  parallel_for(divide_up(vectors.rows(), rows_per_product), [&](Index block, int worker) {
    const auto first = static_cast<Id>(block * rows_per_product);
    const Id count = std::min(rows_per_product, vectors.rows() - first);
    std::vector<float>& rough = scratch[worker];
    rough.resize(count * width);
    host_product(vectors.block(first, count), centres.values, vectors.size, rough);
    for (Id i = 0; i < count; ++i)
      class_of[first + i] =
          closest_class(vectors.row(first + i), centres, std::span(rough).subspan(i * width, width));
  });
}

}  // namespace

std::vector<Id> word2vec_classes(const WordVectors& vectors, Id classes) {
  classes = std::min(classes, vectors.rows());  // the others start empty
  std::vector<Id> class_of(vectors.rows());
  for (Id row = 0; row < vectors.rows(); ++row) class_of[row] = row % classes;
  Progress progress("clustering", rounds, "rounds");
  for (int round = 0; round < rounds; ++round) {
    progress.update(round);
    move_rows(vectors, find_centres(vectors, class_of, classes), class_of);
  }
  return class_of;
}

}  // namespace weft
