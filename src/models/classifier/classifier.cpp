// Reads, writes and runs a classifier.
#include "models/classifier/classifier.h"

#include <algorithm>
#include <cmath>

#include "base/machine.h"
#include "io/stored_vectors.h"
#include "text/text_blocks.h"

namespace weft {
namespace {

std::string_view option_of(const ModelFile& file, const std::string& name) {
  const auto found = file.options.find(name);
  return found == file.options.end() ? std::string_view() : found->second;
}

template <class Value>
Value valid_option(const ModelFile& file, std::string_view name, std::optional<Value> value) {
  if (!value) throw file.damaged(fmt::format("it has no valid option '{}'", name));
  return *value;
}

int number_option(const ModelFile& file, const std::string& name, Index least, Index most) {
  std::optional<int> value = parse_number<int>(option_of(file, name));
  if (value < least || value > most) value.reset();
  return valid_option(file, name, value);
}

bool flag_option(const ModelFile& file, const std::string& name) {
  const std::string_view text = option_of(file, name);
  return valid_option(file, name,
                      text == "true" || text == "false" ? std::optional(text == "true") : std::nullopt);
}

template <class T>
std::vector<T> tensor_copy(const ModelFile& file, const std::string& name, const Shape& shape) {
  const std::span<const T> values = file.get<T>(name, shape);
  return {values.begin(), values.end()};
}

ClassifierTables tables_of(const std::shared_ptr<const ModelFile>& owner) {
  const ModelFile& file = *owner;
  if (file.kind() != classifier_kind)
    throw Error("{}: this model is of the kind {}; give a classifier", file.name(), quote(file.kind()));
  ClassifierTables tables{
      .size = number_option(file, "size", 1, largest_row),
      .loss = valid_option(file, "loss", choice_named<ClassifierLoss>(option_of(file, "loss"))),
      .ngrams = {number_option(file, "word-ngrams", 1, NgramFeatures::longest),
                 valid_option(file, "char-ngrams", parse_char_ngrams(option_of(file, "char-ngrams")))},
      .words = file.words("words.input"),
      .labels = file.words("labels"),
      .is_pruned = flag_option(file, "pruned"),
      .is_from_fasttext = flag_option(file, "fasttext")};
  const Index most_buckets =
      file.has("buckets") ? NgramFeatures::most_listed_buckets : INT32_MAX - tables.words.size();
  const Id buckets = number_option(file, "buckets", tables.ngrams.exist() ? 1 : 0, most_buckets);
  tables.ngrams.chars.buckets = buckets;
  if (file.has("buckets")) {
    const std::vector<Id>& listed = tables.buckets.emplace(
        tensor_copy<Id>(file, "buckets", {count_of(file.shape("buckets")).value_or(0)}));
    if (std::ranges::adjacent_find(listed, std::greater_equal()) != listed.end() ||
        (!listed.empty() && (listed.front() < 0 || listed.back() >= buckets)))
      throw file.damaged("its list of buckets cannot be right");
  }
  if (tables.labels.size() == 0) throw file.damaged("it has no labels");
  tables.word_counts = tensor_copy<Index>(file, "counts.input", {tables.words.size()});
  tables.label_counts = tensor_copy<Index>(file, "counts.labels", {tables.labels.size()});
  tables.output = tensor_copy<float>(file, "output", {tables.labels.size(), tables.size});
  if (!all_finite(tables.output)) throw file.damaged("the tensor 'output' has a value that is not finite");
  const BorrowedRows embedding = view_stored_rows(owner, "embedding", {tables.rows(), tables.size});
  tables.owner = embedding.owner;
  tables.embedding = raw_bytes(embedding.values).data();
  tables.row_bytes = tables.size * Index{sizeof(float)};
  return tables;
}

}  // namespace

Metadata classifier_options(const ClassifierTables& tables, Preprocessing preprocessing) {
  const auto text = [](auto value) { return fmt::format("{}", value); };
  return {{"size", text(tables.size)},
          {"loss", name_of(tables.loss)},
          {"word-ngrams", text(tables.ngrams.words)},
          {"char-ngrams", show_char_ngrams(tables.ngrams.chars)},
          {"buckets", text(tables.ngrams.chars.buckets)},
          {"tokenize", text(preprocessing.tokenize)},
          {"lowercase", text(preprocessing.lowercase)},
          {"pruned", text(tables.is_pruned)},
          {"fasttext", text(tables.is_from_fasttext)}};
}

ModelFile classifier_file(const ClassifierTables& tables, Preprocessing preprocessing,
                          Quantization quantization) {
  ModelFile file{std::string(classifier_kind)};
  file.options = classifier_options(tables, preprocessing);
  file.options["quantize"] = name_of(quantization);
  file.add_words("words.input", tables.words);
  file.add_words("labels", tables.labels);
  file.add("counts.input", {tables.words.size()}, tables.word_counts);
  file.add("counts.labels", {tables.labels.size()}, tables.label_counts);
  if (tables.buckets) file.add("buckets", {std::ssize(*tables.buckets)}, *tables.buckets);
  file.add("output", {tables.labels.size(), tables.size}, tables.output);
  std::vector<float> values(tables.rows() * tables.size);
  for (Index row = 0; row < tables.rows(); ++row)
    std::ranges::copy(tables.row(row), reinterpret_cast<char*>(&values[row * tables.size]));
  if (!all_finite(values))
    throw Error("the classifier has a value that is not finite; copy or make it again");
  if (quantization == Quantization::none) {
    file.add("embedding", {tables.rows(), tables.size}, std::move(values));
  } else {
    add_stored_rows(file, "embedding", values, tables.size, quantization);
  }
  return file;
}

Classifier Classifier::open(const std::string& path) { return open(open_input(path), path); }

Classifier Classifier::open(ByteReader bytes, const std::string& path) {
  std::string name = bytes.name();
  if (is_fasttext(bytes)) return {read_fasttext_classifier(std::move(bytes), path), {}, std::move(name)};
  if (!is_safetensors(bytes)) {
    throw Error(
        "{}: this is not a classifier; give a .weft model, or fastText's .bin or .ftz, before the text",
        name);
  }
  return Classifier(ModelFile::map(std::move(bytes), path));
}

Classifier::Classifier(ModelFile file) : Classifier(std::make_shared<const ModelFile>(std::move(file))) {}

Classifier::Classifier(const std::shared_ptr<const ModelFile>& file)
    : Classifier(tables_of(file), {}, file->name()) {
  preprocessing_ = {flag_option(*file, "tokenize"), flag_option(*file, "lowercase")};
}

Classifier::Classifier(ClassifierTables tables, Preprocessing preprocessing, std::string name)
    : name_(std::move(name)),
      tables_(std::move(tables)),
      preprocessing_(preprocessing),
      layer_(tables_.loss, tables_.size, tables_.label_counts, tables_.is_from_fasttext) {
  for (Id label = 0; label < tables_.labels.size(); ++label) {
    if (!labels_.insert(label_name(tables_.labels[label])).second)
      throw damaged_model(name_, fmt::format("it has the label {} twice", quote(tables_.labels[label])));
  }
  if (tables_.buckets) bucket_rows_ = {*tables_.buckets, tables_.ngrams.chars.buckets, tables_.words.size()};
  layer_.weights.assign(tables_.output);
}

Properties Classifier::describe() const {
  Properties properties = {{"kind", "classifier"},
                           {"format", "fasttext"},
                           {"words", std::to_string(tables_.words.size())},
                           {"labels", std::to_string(labels_.size())},
                           {"buckets-used", std::to_string(tables_.rows() - tables_.words.size())}};
  const Metadata options = classifier_options(tables_, preprocessing_);
  for (const char* name : {"buckets", "size", "loss", "word-ngrams", "char-ngrams", "pruned"})
    properties.emplace_back(name, options.at(name));
  return properties;
}

void Classifier::write(OutputFile& out, bool as_fasttext, Quantization quantization) const {
  if (!as_fasttext) return classifier_file(tables_, preprocessing_, quantization).write(out);
  if (quantization != Quantization::none || tables_.is_pruned)
    throw UsageError("{}: only a .weft model can be quantised or pruned; end the name in .weft", out.name());
  if (preprocessing_.tokenize || preprocessing_.lowercase) {
    throw UsageError("{}: fastText would not preprocess a text as this model does; train one for this output",
                     out.name());
  }
  write_fasttext(tables_, out);
}

LabelPredictor::LabelPredictor(const Classifier& classifier)
    : model_(classifier),
      capacity_(std::clamp<Index>((Index{1} << 22) / classifier.layer_.weights.stride(), 1, (1 << 16) - 2)),
      part_size_(std::min<Index>(capacity_, 256)),
      hidden_(2, classifier.tables_.size),
      workspace_(classifier.layer_) {}

std::vector<LabelScore> LabelPredictor::predict(std::string_view text, Index top, float threshold) {
  const ClassifierTables& tables = model_.tables_;
  float* const h = hidden_[0];
  std::fill_n(h, tables.size, 0.0F);
  features_ = 0;
  hashes_.clear();
  prepare_text(text, model_.preprocessing_, tokens_);
  const auto take = [&](const WordKey& word) {
    if (std::ssize(part_) == part_size_) add_part();
    cached_.prefetch(word);
    part_.push_back(word);
  };
  for_each_token(tokens_, take, [] {});
  take(sentence_end);
  add_part();
  buckets_.clear();
  for_each_word_ngram(hashes_, tables.ngrams, [&](Id bucket) { buckets_.push_back(bucket); });
  features_ += turn_buckets_into_rows();
  add_rows(tables.embedding, tables.row_bytes, buckets_);

  const float share = 1 / static_cast<float>(std::max<Index>(features_, 1));
  for (Index i = 0; i < tables.size; ++i) h[i] *= share;
  if (!all_finite({h, h + tables.size}))
    throw damaged_model(model_.name_, "its embedding has a value that is NaN or infinite");
  return model_.layer_.predict(h, top, threshold, workspace_);
}

// A text is summed in parts of a fixed length, and the cache is cleared only between them. So the rounding,
// and with it the output, does not depend on what a thread has seen before. Each loop prefetches for the
// next.
void LabelPredictor::add_part() {
  constexpr Index most_table_bytes = Index{1} << 24;  // which only very long words reach
  if (cached_.size() + part_size_ > capacity_ || cached_.memory() > most_table_bytes) {
    cached_.clear();
    words_.clear();
  }
  cached_rows_.clear();
  for (const WordKey& word : part_) {
    const auto [id, is_new] = cached_.insert(word);
    if (is_new) cache_word(word);
    __builtin_prefetch(&words_[id]);
    __builtin_prefetch(sums_[id]);
    cached_rows_.push_back(id);
  }
  part_.clear();
  for (const Id id : cached_rows_) {
    if (words_[id].features == no_word) continue;
    hashes_.push_back(words_[id].hash);
    features_ += words_[id].features;
  }
  add_rows(sums_.bytes(), sums_.row_bytes(), cached_rows_);
}

void LabelPredictor::cache_word(const WordKey& word) {
  const ClassifierTables& tables = model_.tables_;
  tables.words.prefetch(word);
  const Index id = std::ssize(words_);
  if (id * sums_.stride() == std::ssize(sums_.all())) {  // it grows, so that a short run is quick
    PaddedRows larger(std::min(capacity_, 8 * id + 128), tables.size);
    std::ranges::copy(sums_.all(), larger[0]);
    sums_ = std::move(larger);
  }
  buckets_.clear();
  Id features = no_word;
  // fastText also knows labels by a prefix of the user's choice, which its file does not record.
  if (!tables.is_from_fasttext || tables.labels.find(word) == no_word) {
    tables.ngrams.chars.append_buckets(word.text, buckets_);
    features = static_cast<Id>(turn_buckets_into_rows());
    if (const Id own = tables.words.find(word); own != no_word) {
      buckets_.push_back(own);
      ++features;
    }
  }
  kernels_.sum_rows(tables.embedding, tables.row_bytes, tables.size, buckets_.data(), std::ssize(buckets_),
                    sums_[id]);
  words_.push_back({fasttext_hash(word.text), features});
}

// Drops those that have none. Returns how many count in the mean.
Index LabelPredictor::turn_buckets_into_rows() {
  const ClassifierTables& tables = model_.tables_;
  const Index all = std::ssize(buckets_);
  const Id first_row = tables.words.size();
  for (Id& bucket : buckets_)
    bucket = tables.buckets ? model_.bucket_rows_.find(bucket, no_word) : first_row + bucket;
  Index kept = 0;
  for (const Id row : buckets_) {
    buckets_[kept] = row;
    kept += row != no_word ? 1 : 0;
  }
  buckets_.resize(kept);
  return tables.is_pruned ? kept : all;
}

void LabelPredictor::add_rows(const char* table, Index row_bytes, std::span<const Id> rows) {
  if (rows.empty()) return;
  const Index size = model_.tables_.size;
  float *const h = hidden_[0], *const part = hidden_[1];
  kernels_.sum_rows(table, row_bytes, size, rows.data(), std::ssize(rows), part);
  for (Index i = 0; i < size; ++i) h[i] += part[i];
}

}  // namespace weft
