// Reads and writes .weft files of word vectors.
#include "io/stored_vectors.h"

#include <cmath>

#include "base/machine.h"
#include "base/strings.h"
#include "base/threads.h"

namespace weft {
namespace {

// A quantised value is (byte - zero_byte) times the scale of its row.
constexpr int zero_byte = 128, largest_step = 127;

// Gives a WordVectors or a Subwords the first `kept` rows of a tensor.
template <class Table>
void take_rows(const std::shared_ptr<const ModelFile>& model, const std::string& name, const Shape& shape,
               Index kept, Table& table) {
  const Index size = shape[1];
  if (model->has(name + ".scales")) {
    const std::span<const char> bytes = model->get<char>(name, shape);
    const std::span<const float> scales = model->get<float>(name + ".scales", {shape[0]});
    require_memory(static_cast<double>(kept * size) * sizeof(float), "the vectors of " + model->name(),
                   "read fewer rows with " + option_name("limit"));
    reserve_values(table.values, kept * size);
    table.values.resize(kept * size);
    parallel_for_each(kept, /*grain=*/1024, [&](Index row) {
      for (Index i = row * size; i < (row + 1) * size; ++i)
        table.values[i] = static_cast<float>(static_cast<unsigned char>(bytes[i]) - zero_byte) * scales[row];
    });
  } else {
    table.borrowed = {model, model->get<float>(name, shape).first(kept * size)};
  }
  const std::span<const float> values = table.all();
  parallel_for_ranges(std::ssize(values), /*grain=*/Index{1} << 18, [&](Index first, Index end, int) {
    if (!all_finite(values.subspan(first, end - first)))
      throw model->damaged(fmt::format("the tensor {} has a value that is not finite", quote(name)));
  });
}

Subwords take_subwords(const std::shared_ptr<const ModelFile>& model, Index size) {
  constexpr int longest_ngram = 1000;
  const std::span<const Id> settings = model->get<Id>("ngrams.settings", {3});
  const CharNgrams ngrams{settings[0], settings[1], settings[2]};
  const Index rows = count_of(model->shape("ngrams.buckets")).value_or(0);
  const std::span<const Id> buckets = model->get<Id>("ngrams.buckets", {rows});
  if (ngrams.shortest < 0 || !ngrams.exist() || ngrams.longest > longest_ngram || ngrams.buckets < 1 ||
      std::ranges::adjacent_find(buckets, std::greater_equal()) != buckets.end() ||
      (rows > 0 && (buckets.front() < 0 || buckets.back() >= ngrams.buckets)))
    throw model->damaged("its character n-grams make no sense");
  Subwords subwords{ngrams, {buckets.begin(), buckets.end()}, {}};
  take_rows(model, "ngrams.vectors", {rows, size}, rows, subwords);
  return subwords;
}

WordTable words_between(const WordTable& words, Id first, Index end) {
  WordTable some;
  for (Id row = first; row < end; ++row) some.insert(words[row]);
  return some;
}

}  // namespace

void add_stored_rows(ModelFile& model, const std::string& name, std::span<const float> values, Index size,
                     Quantization quantization) {
  const Index rows = std::ssize(values) / size;
  if (quantization == Quantization::none) return model.add_view(name, {rows, size}, values);
  std::vector<char> bytes(values.size());
  std::vector<float> scales(rows);
  parallel_for_each(rows, /*grain=*/1024, [&](Index row) {
    float largest = 0;
    for (const float value : values.subspan(row * size, size)) largest = std::max(largest, std::abs(value));
    scales[row] = std::nextafter(largest / largest_step, 0.0F);  // so that no value comes back larger
    const double steps = largest > 0 ? largest_step / double{largest} : 0;
    for (Index i = row * size; i < (row + 1) * size; ++i)
      bytes[i] = static_cast<char>(static_cast<int>(std::floor(values[i] * steps + 0.5)) + zero_byte);
  });
  model.add(name, {rows, size}, std::move(bytes));
  model.add(name + ".scales", {rows}, std::move(scales));
}

BorrowedRows view_stored_rows(const std::shared_ptr<const ModelFile>& model, const std::string& name,
                              const Shape& shape) {
  const auto table = std::make_shared<Subwords>();
  take_rows(model, name, shape, shape[0], *table);
  return {table, table->all()};
}

void write_stored_vectors(const WordVectors& vectors, const Subwords& subwords, std::span<const Index> counts,
                          Id first_row, Quantization quantization, OutputFile& out) {
  const Id rows = vectors.rows() - first_row;
  for (Id row = first_row; row < vectors.rows(); ++row)
    check_key(vectors.words[row], VectorFormat::weft, out);
  ModelFile model{std::string(vectors_kind)};
  model.options = {{"size", std::to_string(vectors.size)}, {"quantize", name_of(quantization)}};
  model.add_words("words.target", words_between(vectors.words, first_row, vectors.rows()));
  if (!counts.empty()) model.add_view("counts.target", {rows}, counts.subspan(first_row));
  add_stored_rows(model, "vectors.target", vectors.block(first_row, rows), vectors.size, quantization);
  if (const CharNgrams& ngrams = subwords.ngrams; ngrams.exist()) {
    model.add<Id>("ngrams.settings", {3}, {ngrams.shortest, ngrams.longest, ngrams.buckets});
    model.add("ngrams.buckets", {std::ssize(subwords.buckets)}, subwords.buckets);
    add_stored_rows(model, "ngrams.vectors", subwords.all(), vectors.size, quantization);
  }
  model.write(out);
}

VectorFile view_stored_vectors(ModelFile model, Index limit) {
  const auto owner = std::make_shared<const ModelFile>(std::move(model));
  VectorFile file{{owner->words("words.target"), 0, {}}, VectorFormat::weft};
  WordVectors& vectors = file.vectors;
  const Index rows = vectors.rows(), kept = std::min(rows, limit);
  const Shape shape = owner->shape("vectors.target");
  vectors.size = shape.empty() ? 0 : shape.back();
  if (vectors.size == 0 || vectors.size > largest_row)
    throw owner->damaged(fmt::format("its word vectors have {} values", vectors.size));
  if (vectors.words.find(std::string_view()) != no_word) throw owner->damaged("one of its words is empty");
  if (kept < rows) vectors.words = words_between(vectors.words, 0, kept);
  take_rows(owner, "vectors.target", {rows, vectors.size}, kept, vectors);
  if (owner->has("ngrams.settings")) file.subwords = take_subwords(owner, vectors.size);
  if (owner->has("counts.target")) {
    const std::span<const Index> counts = owner->get<Index>("counts.target", {rows}).first(kept);
    file.counts.assign(counts.begin(), counts.end());
  }
  return file;
}

VectorFile with_own_rows(VectorFile file) {
  const auto copy = [](auto& table) {
    const BorrowedRows rows = std::exchange(table.borrowed, {});
    if (!rows.owner) return;
    require_memory(static_cast<double>(rows.values.size_bytes()), "a copy of the vectors",
                   "read fewer rows with " + option_name("limit"));
    reserve_values(table.values, std::ssize(rows.values));
    table.values.assign(rows.values.begin(), rows.values.end());
  };
  copy(file.vectors);
  copy(file.subwords);
  return file;
}

}  // namespace weft
