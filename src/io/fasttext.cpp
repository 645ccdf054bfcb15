// Reads and writes fastText's model files. A file is: the Preamble; for each word or label its key, a NUL and
// an EntryTail; the KeptBuckets of a pruned model; the input matrix, with the words before the buckets; the
// output matrix.
#include "io/fasttext.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/logging.h"
#include "base/machine.h"
#include "base/strings.h"
#include "io/fasttext_classifier.h"
#include "io/write_vectors.h"

namespace weft {
namespace {

namespace layout {

constexpr std::int32_t magic = 793712314, newest_version = 12;

enum Loss : std::int32_t { hs = 1, ns, softmax, ova };
enum Task : std::int32_t { cbow = 1, skipgram, supervised };

#pragma pack(push, 1)

// The oldest models begin with these.
struct Arguments {
  std::int32_t size, window, epochs, min_count, negative, word_ngrams, loss, task;
};

struct Preamble {
  std::int32_t signature, version;
  Arguments arguments;
  std::int32_t buckets, shortest, longest, rate_interval;
  double sample;
  std::int32_t entries, words, labels;
  std::int64_t tokens, pruned;
};

struct EntryTail {
  std::int64_t count;
  std::int8_t is_label;
};

// Its rows follow.
struct MatrixHead {
  std::uint8_t is_quantised;
  std::int64_t rows, columns;
};

struct KeptBucket {
  std::int32_t bucket, row;
};

// A quantised matrix has this head; a byte for each part of each row; a Quantizer; and with norms, a byte
// for each row and a Quantizer of size 1.
struct QuantizedHead {
  std::uint8_t is_quantised, has_norms;
  std::int64_t rows, columns;
  std::int32_t codes;
};

// Product quantisation. For each part of a row, 256 centroids follow.
struct Quantizer {
  std::int32_t size, parts, part_size, last_part_size;
};

#pragma pack(pop)

constexpr Index centroids = 256;

static_assert(sizeof(Preamble) == 92 && sizeof(EntryTail) == 9 && sizeof(MatrixHead) == 17);

}  // namespace layout

bool are_plausible(const layout::Arguments& arguments) {
  return arguments.size >= 1 && arguments.size <= largest_row && arguments.loss >= layout::hs &&
         arguments.loss <= layout::ova && arguments.task >= layout::cbow &&
         arguments.task <= layout::supervised;
}

// What the readers of word vectors and of classifiers share.
class FastTextParser {
 protected:
  explicit FastTextParser(ByteReader bytes) : bytes_(std::move(bytes)) {}

  Error unreadable(std::string_view what, std::string_view hint) const {
    return Error("{}: this fastText model {}; {}", bytes_.name(), what, hint);
  }

  Error damaged(std::string_view problem) const {
    return unreadable(fmt::format("is damaged: {}", problem), "copy or make it again");
  }

  // Valid until the next call.
  std::string_view take_bytes(size_t count) {
    const std::string_view seen = bytes_.peek(count);
    if (seen.size() < count)
      throw unreadable(fmt::format("ends early, in {}", part_), "copy or make it again");
    bytes_.skip(count);
    offset_ += static_cast<Index>(count);
    return seen.substr(0, count);
  }

  template <class Part>
  Part take() {
    Part part;
    std::memcpy(&part, take_bytes(sizeof part).data(), sizeof part);
    return part;
  }

  std::string take_key() {
    std::string key;
    for (char byte; (byte = take<char>()) != '\0'; key += byte) {
      if (key.size() > longest_key) throw damaged("a word has no end");
    }
    return key;
  }

  layout::Preamble take_preamble() {
    if (!bytes_.starts_with(fasttext_signature))
      throw unreadable("is of the oldest kind, without a magic number", "give its .vec file instead");
    layout::Preamble file = take<layout::Preamble>();
    if (file.version > layout::newest_version) {
      throw unreadable(
          fmt::format("has version {}, and weft reads up to {}", +file.version, layout::newest_version),
          "give its .vec file instead");
    }
    if (!are_plausible(file.arguments) || file.buckets < 0 || file.shortest < 0 || file.longest < 0 ||
        file.longest > NgramFeatures::longest || file.words < 0 || file.words > WordTable::most_words ||
        file.labels < 0 || file.entries != Index{file.words} + file.labels)
      throw damaged("its header cannot be right");
    // Classifiers of version 11 name lengths that they never used.
    if (file.version == 11 && file.arguments.task == layout::supervised) file.longest = 0;
    if (file.longest > 0 && file.buckets == 0) throw damaged("it has character n-grams but no buckets");
    words_ = file.words;
    labels_ = file.labels;
    buckets_ = file.buckets;
    return file;
  }

  // Its key and its count.
  std::pair<std::string, Index> take_entry(Index entry) {
    part_ = "its words";
    std::string key = take_key();
    const auto tail = take<layout::EntryTail>();
    if (tail.is_label != (entry < words_ ? 0 : 1))
      throw damaged(fmt::format("entry {}, {}, is of the wrong type", entry + 1, quote(key)));
    return {std::move(key), +tail.count};
  }

  ByteReader bytes_;
  std::string_view part_ = "its header";
  Index offset_ = 0, words_ = 0, labels_ = 0, buckets_ = 0;
};

// Reads word vectors in one pass, straight into the tables of the result.
class FastTextReader : FastTextParser {
 public:
  FastTextReader(ByteReader bytes, const FastTextReading& reading)
      : FastTextParser(std::move(bytes)), reading_(reading) {}

  FastTextModel read() && {
    read_preamble();
    read_dictionary();
    read_input();
    read_output();
    return std::move(model_);
  }

 private:
  void read_preamble() {
    const layout::Preamble file = take_preamble();
    const layout::Arguments arguments = file.arguments;
    if (file.pruned >= 0)
      throw unreadable("is quantised and pruned (.ftz)", "give the .bin file that it was made from");
    model_.own.size = arguments.size;
    model_.training = {.cbow = arguments.task == layout::cbow,
                       .window = arguments.window,
                       .epochs = arguments.epochs,
                       .negative = arguments.loss == layout::hs ? 0 : arguments.negative,
                       .min_count = arguments.min_count,
                       .tokens = file.tokens,
                       .sample = file.sample,
                       .supervised = arguments.task == layout::supervised};
    if (file.longest > 0) model_.subwords.ngrams = {file.shortest, file.longest, file.buckets};
  }

  void read_dictionary() {
    for (Index entry = 0; entry < words_ + labels_; ++entry) {
      const auto [key, count] = take_entry(entry);
      if (entry >= words_) continue;
      is_kept_.push_back(entry < reading_.limit && !key.empty() && model_.own.words.insert(key).second);
      if (is_kept_.back()) model_.counts.push_back(count);
    }
    if (const Index dropped = std::min(words_, reading_.limit) - model_.own.rows(); dropped > 0)
      warn("{}: words that are empty or repeated: {}; they are skipped", bytes_.name(), show_count(dropped));
  }

  void read_input() {
    part_ = "its input matrix";
    const auto head = take<layout::MatrixHead>();
    if (head.is_quantised != 0)
      throw unreadable("is quantised (.ftz)", "give the .bin file that it was made from");
    if (head.rows != words_ + buckets_ || head.columns != model_.own.size) {
      throw damaged(fmt::format("{} is {} x {}, for {} words and {} buckets of size {}", part_, +head.rows,
                                +head.columns, words_, buckets_, model_.own.size));
    }
    read_rows(words_, model_.own.rows(), model_.own.values,
              [&](Index row, std::string_view) { return is_kept_[row]; });
    Subwords& subwords = model_.subwords;
    read_rows(buckets_, buckets_, subwords.values, [&](Index bucket, std::string_view row) {
      const bool is_zero = row.front() == '\0' && row.substr(1) == row.substr(0, row.size() - 1);
      if (is_zero || !subwords.ngrams.exist()) return false;
      subwords.buckets.push_back(static_cast<Id>(bucket));
      return true;
    });
  }

  void read_output() {
    part_ = "its output matrix";
    // It can be quantised only if the input is, whatever it says.
    const auto head = take<layout::MatrixHead>();
    const Index rows = head.rows, columns = head.columns;
    if (rows < 0 || rows > words_ + labels_ || columns != model_.own.size)
      throw damaged(fmt::format("{} cannot have {} rows and {} columns", part_, rows, columns));

    // With hierarchical softmax the rows are tree nodes, which fit only the whole vocabulary.
    const FastTextTraining& training = model_.training;
    const bool is_wanted = reading_.with_output && !training.supervised && rows == words_ &&
                           (training.negative > 0 || model_.own.rows() == words_);
    if (!is_wanted && offset_ + rows * row_bytes() == reading_.file_size) return;  // it is all there
    read_rows(rows, model_.own.rows(), model_.output,
              [&](Index row, std::string_view) { return is_wanted && is_kept_[row]; });
    bytes_.peek();  // makes gzip check its sum
  }

  Index row_bytes() const { return model_.own.size * Index{sizeof(float)}; }

  // Appends to the table those of the next rows that pass the test.
  template <class Test>
  void read_rows(Index rows, Index most_kept, std::vector<float>& table, Test keep) {
    Progress progress("reading", rows, "rows");
    const Index size = model_.own.size;
    for (Index row = 0; row < rows; ++row) {
      if (row % 4096 == 0) progress.update(row);
      const std::string_view bytes = take_bytes(row_bytes());
      if (!keep(row, bytes)) continue;
      if (table.size() == table.capacity()) grow(table, row + 1, most_kept);
      table.resize(table.size() + size);
      const std::span<float> values = std::span(table).last(size);
      std::memcpy(values.data(), bytes.data(), bytes.size());
      if (!all_finite(values)) throw damaged(fmt::format("{} has a value that is NaN or infinite", part_));
    }
  }

  // Doubling alone would hold the table twice. So once it is large, the share of the rows that was kept so
  // far forecasts its end, as far as the size of the file backs that up.
  void grow(std::vector<float>& table, Index rows_read, Index most_rows) const {
    const Index size = model_.own.size, kept = std::ssize(table) / size + 1;
    Index rows = std::min(2 * kept, most_rows);
    if (kept * size >= values_for_forecast) {
      const Index forecast = std::min(most_rows * kept / rows_read, reading_.file_size / row_bytes());
      rows = std::clamp(forecast + forecast / 8, rows, most_rows);
      require_memory(static_cast<double>(rows * row_bytes()), "the vectors of " + bytes_.name(),
                     fmt::format("read fewer words with {}, or give its .vec file", option_name("limit")));
    }
    reserve_values(table, rows * size);
  }

  FastTextReading reading_;
  FastTextModel model_;
  std::vector<bool> is_kept_;  // for each word of the file
};

// The end of a mapped file.
class MappedRest final : public ByteSource {
 public:
  explicit MappedRest(std::string_view rest) : rest_(rest) {}

  size_t read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }
  Index file_offset() const override { return 0; }

 private:
  std::string_view rest_;
};

class FastTextClassifierReader : FastTextParser {
 public:
  FastTextClassifierReader(ByteReader bytes, std::shared_ptr<const MappedFile> mapped)
      : FastTextParser(std::move(bytes)), mapped_(std::move(mapped)) {}

  ClassifierTables read() && {
    const Index kept_buckets = read_preamble();
    read_dictionary();
    if (tables_.is_pruned) read_kept_buckets(kept_buckets);
    part_ = "its input matrix";
    const bool is_quantised = starts_quantised();
    if (is_quantised || !map_embedding()) {
      const auto values = std::make_shared<std::vector<float>>(
          is_quantised ? read_quantised(tables_.rows(), file_rows_) : read_dense(tables_.rows()));
      tables_.owner = values;
      tables_.embedding = raw_bytes(*values).data();
    }
    if (tables_.is_pruned && !is_quantised) throw damaged("it is pruned, but not quantised");
    part_ = "its output matrix";
    // It can be quantised only if the input is, whatever it says.
    tables_.output = is_quantised && starts_quantised() ? read_quantised(labels_, {}) : read_dense(labels_);
    bytes_.peek();  // makes gzip check its sum
    return std::move(tables_);
  }

 private:
  struct Codebook {
    layout::Quantizer shape;
    std::vector<float> centroids;

    void decode(const char* codes, float norm, float* row) const {
      for (Index part = 0; part < shape.parts; ++part) {
        const Index size = part + 1 < shape.parts ? shape.part_size : shape.last_part_size;
        const Index first =
            part * layout::centroids * shape.part_size + static_cast<std::uint8_t>(codes[part]) * size;
        for (Index i = 0; i < size; ++i) *row++ = norm * centroids[first + i];
      }
    }
  };

  // Returns how many buckets a pruned model has kept.
  Index read_preamble() {
    const layout::Preamble file = take_preamble();
    const layout::Arguments arguments = file.arguments;
    if (arguments.task != layout::supervised)
      throw unreadable("has word vectors, and no labels", "give a classifier");
    tables_.size = arguments.size;
    tables_.row_bytes = tables_.size * Index{sizeof(float)};
    tables_.loss = arguments.loss == layout::softmax ? ClassifierLoss::softmax
                   : arguments.loss == layout::hs    ? ClassifierLoss::hs
                                                     : ClassifierLoss::ova;  // as negative sampling predicts
    tables_.ngrams = {std::max(1, +arguments.word_ngrams), {file.shortest, file.longest, file.buckets}};
    tables_.is_pruned = file.pruned >= 0;
    tables_.is_from_fasttext = true;
    if (labels_ == 0 || tables_.ngrams.words > NgramFeatures::longest || words_ + buckets_ > INT32_MAX ||
        (tables_.ngrams.exist() && buckets_ == 0) || file.pruned > buckets_)
      throw damaged("its header cannot be right");
    if (tables_.is_pruned && buckets_ > NgramFeatures::most_listed_buckets)
      throw unreadable("is pruned from too many buckets", "give the .bin file that it was made from");
    return file.pruned;
  }

  void read_dictionary() {
    for (Index entry = 0; entry < words_ + labels_; ++entry) {
      const auto [key, count] = take_entry(entry);
      if (!(entry < words_ ? tables_.words : tables_.labels).insert(key).second)
        throw damaged(fmt::format("it has the entry {} twice", quote(key)));
      (entry < words_ ? tables_.word_counts : tables_.label_counts).push_back(count);
    }
  }

  void read_kept_buckets(Index count) {
    part_ = "its buckets";
    std::vector<layout::KeptBucket> kept;
    while (std::ssize(kept) < count) kept.push_back(take<layout::KeptBucket>());
    std::ranges::sort(kept, {}, [](layout::KeptBucket each) { return +each.bucket; });
    file_rows_.resize(words_);
    std::iota(file_rows_.begin(), file_rows_.end(), 0);
    std::vector<Id>& buckets = tables_.buckets.emplace();
    for (const layout::KeptBucket each : kept) {
      if (each.bucket <= (buckets.empty() ? -1 : buckets.back()) || each.bucket >= buckets_ || each.row < 0 ||
          each.row >= count)
        throw damaged("its list of buckets cannot be right");
      buckets.push_back(+each.bucket);
      file_rows_.push_back(static_cast<Id>(words_ + each.row));
    }
  }

  bool starts_quantised() { return !bytes_.peek().empty() && bytes_.peek().front() != '\0'; }

  template <class Head>
  Head take_head(Index rows) {
    const auto head = take<Head>();
    if (head.rows != rows || head.columns != tables_.size) {
      throw damaged(
          fmt::format("{} is {} x {}, not {} x {}", part_, +head.rows, +head.columns, rows, tables_.size));
    }
    return head;
  }

  bool map_embedding() {
    const Index bytes = tables_.rows() * tables_.row_bytes;
    if (!mapped_ || !mapped_->bytes().starts_with(fasttext_signature)) return false;
    take_head<layout::MatrixHead>(tables_.rows());
    const std::string_view rest = mapped_->bytes().substr(std::min<size_t>(offset_, mapped_->bytes().size()));
    tables_.owner = mapped_;
    tables_.embedding = rest.data();
    bytes_ = {bytes_.name(), std::make_unique<MappedRest>(rest.substr(std::min<size_t>(bytes, rest.size())))};
    if (std::ssize(rest) < bytes) take_bytes(1);  // which says that the file ends early
    return true;
  }

  // Memory follows the data that has come, and not the header's claim.
  std::vector<float> take_floats(Index count) {
    constexpr Index at_once = 1 << 16;
    std::vector<float> values;
    for (Index done = 0; done < count; done += at_once) {
      const std::string_view bytes = take_bytes(std::min(at_once, count - done) * sizeof(float));
      if (values.size() == values.capacity()) reserve(values, std::min(count, 4 * done + at_once));
      values.resize(done + bytes.size() / sizeof(float));
      std::memcpy(&values[done], bytes.data(), bytes.size());
    }
    if (!all_finite(values)) throw damaged(fmt::format("{} has a value that is NaN or infinite", part_));
    return values;
  }

  void reserve(std::vector<float>& values, Index count) const {
    require_memory(static_cast<double>(count) * sizeof(float), "the classifier " + bytes_.name(),
                   "allow more memory");
    reserve_values(values, count);
  }

  std::vector<float> read_dense(Index rows) {
    take_head<layout::MatrixHead>(rows);
    return take_floats(rows * tables_.size);
  }

  Codebook read_codebook(Index size) {
    const auto shape = take<layout::Quantizer>();
    if (shape.size != size || shape.parts < 1 || shape.part_size < 1 || shape.last_part_size < 1 ||
        Index{shape.parts - 1} * shape.part_size + shape.last_part_size != size)
      throw damaged(fmt::format("the quantiser of {} cannot be right", part_));
    return {shape, take_floats(size * layout::centroids)};
  }

  // `order`, unless it is empty, has the file's row for each row of the result.
  std::vector<float> read_quantised(Index rows, std::span<const Id> order) {
    const auto head = take_head<layout::QuantizedHead>(rows);
    const std::string codes(take_bytes(std::max(0, +head.codes)));
    const Codebook directions = read_codebook(tables_.size);
    const Index parts = directions.shape.parts;
    if (std::ssize(codes) != rows * parts) throw damaged(fmt::format("{} has too few or many codes", part_));
    const std::string norm_codes(take_bytes(head.has_norms != 0 ? rows : 0));
    const Codebook norms = head.has_norms != 0 ? read_codebook(1) : Codebook{};

    std::vector<float> values;
    reserve(values, rows * tables_.size);
    values.resize(rows * tables_.size);
    for (Index row = 0; row < rows; ++row) {
      const Index from = order.empty() ? row : order[row];
      float norm = 1;
      if (head.has_norms != 0) norms.decode(&norm_codes[from], 1, &norm);
      directions.decode(&codes[from * parts], norm, &values[row * tables_.size]);
    }
    return values;
  }

  std::shared_ptr<const MappedFile> mapped_;
  ClassifierTables tables_;
  std::vector<Id> file_rows_;  // of a pruned model, for each row of the embedding
};

template <class Part>
void write_struct(const Part& part, OutputFile& out) {
  out.write({reinterpret_cast<const char*>(&part), sizeof part});
}

void write_entry(std::string_view key, Index count, bool is_label, OutputFile& out) {
  check_key(key, VectorFormat::fasttext, out);
  out.write(key);
  write_struct('\0', out);
  // gensim fails on a count of 0.
  write_struct(layout::EntryTail{std::max<Index>(1, count), static_cast<std::int8_t>(is_label)}, out);
}

void write_fasttext_parts(const WordVectors& words, std::span<const Index> counts, const Subwords& subwords,
                          std::span<const float> output, const FastTextTraining& training, OutputFile& out) {
  const CharNgrams ngrams = subwords.ngrams.exist() ? subwords.ngrams : CharNgrams();
  const layout::Arguments arguments{
      .size = static_cast<int>(words.size),
      .window = training.window,
      .epochs = training.epochs,
      .min_count = static_cast<int>(std::min<Index>(training.min_count, INT32_MAX)),
      .negative = training.negative,
      .word_ngrams = 1,
      .loss = training.negative > 0 ? layout::ns : layout::hs,
      .task = training.cbow ? layout::cbow : layout::skipgram};
  write_struct(
      layout::Preamble{layout::magic, layout::newest_version, arguments, ngrams.buckets, ngrams.shortest,
                       ngrams.longest, /*rate_interval=*/100, training.sample, /*entries=*/words.rows(),
                       words.rows(), /*labels=*/0, training.tokens, /*pruned=*/-1},
      out);
  for (Id row = 0; row < words.rows(); ++row) write_entry(words.words[row], counts[row], false, out);

  // The size of a table without rows is only a header's claim, so it must not be allocated.
  const std::vector<float> zeros(words.rows() > 0 || ngrams.buckets > 0 ? words.size : 0);
  write_struct(layout::MatrixHead{0, Index{words.rows()} + ngrams.buckets, words.size}, out);
  write_raw(words.all(), out);
  const std::span<const float> bucket_rows = subwords.all();
  Progress progress("writing", ngrams.buckets, "buckets");
  for (Id bucket = 0, next = 0; bucket < ngrams.buckets; ++bucket) {
    if (bucket % 4096 == 0) progress.update(bucket);
    const bool has_row = next < std::ssize(subwords.buckets) && subwords.buckets[next] == bucket;
    write_raw(has_row ? bucket_rows.subspan(next++ * words.size, words.size) : std::span(zeros), out);
  }

  write_struct(layout::MatrixHead{0, words.rows(), words.size}, out);
  write_raw(output, out);
  for (Index row = std::ssize(output) / words.size; row < words.rows(); ++row) write_raw(zeros, out);
  out.flush();
}

}  // namespace

bool is_fasttext(ByteReader& bytes) {
  if (bytes.starts_with(fasttext_signature)) return true;
  layout::Arguments arguments{};
  const std::string_view start = peek_undamaged(bytes, sizeof arguments);
  if (start.size() < sizeof arguments) return false;
  std::memcpy(&arguments, start.data(), sizeof arguments);
  return are_plausible(arguments) && arguments.size < (1 << 16);
}

FastTextModel read_fasttext(ByteReader bytes, const FastTextReading& reading) {
  return FastTextReader(std::move(bytes), reading).read();
}

void write_fasttext(const FastTextModel& model, OutputFile& out) {
  write_fasttext_parts(model.own, model.counts, model.subwords, model.output, model.training, out);
}

void write_fasttext(const WordVectors& vectors, OutputFile& out, const Subwords& subwords) {
  std::vector<Index> counts(vectors.rows());
  std::iota(counts.rbegin(), counts.rend(), 1);
  const FastTextTraining training{.min_count = 1,
                                  .tokens = std::accumulate(counts.begin(), counts.end(), Index{0})};
  if (!subwords.ngrams.exist()) return write_fasttext_parts(vectors, counts, {}, {}, training, out);
  WordVectors own{vectors.words, vectors.size, {vectors.all().begin(), vectors.all().end()}};
  decompose_rows(subwords, own);
  write_fasttext_parts(own, counts, subwords, {}, training, out);
}

bool is_fasttext_classifier(ByteReader& bytes) {
  layout::Preamble file{};
  if (!bytes.starts_with(fasttext_signature)) return false;
  peek_undamaged(bytes, sizeof file).copy(reinterpret_cast<char*>(&file), sizeof file);
  return file.arguments.task == layout::supervised;
}

ClassifierTables read_fasttext_classifier(ByteReader bytes, const std::string& path) {
  return FastTextClassifierReader(std::move(bytes), MappedFile::open(path)).read();
}

void write_fasttext(const ClassifierTables& tables, OutputFile& out) {
  const CharNgrams chars = tables.ngrams.chars;
  const Id words = tables.words.size(), labels = tables.labels.size();
  const layout::Arguments arguments{.size = static_cast<int>(tables.size),
                                    .window = 5,
                                    .epochs = 5,
                                    .min_count = 1,
                                    .negative = 5,
                                    .word_ngrams = tables.ngrams.words,
                                    .loss = tables.loss == ClassifierLoss::softmax ? layout::softmax
                                            : tables.loss == ClassifierLoss::hs    ? layout::hs
                                                                                   : layout::ova,
                                    .task = layout::supervised};
  const double tokens = std::accumulate(tables.word_counts.begin(), tables.word_counts.end(), 0.0);
  write_struct(layout::Preamble{layout::magic, layout::newest_version, arguments, chars.buckets,
                                chars.shortest, chars.longest, /*rate_interval=*/100, /*sample=*/1e-4,
                                /*entries=*/words + labels, words, labels,
                                static_cast<Index>(std::clamp(tokens, 1.0, 1e18)), /*pruned=*/-1},
               out);
  for (Id word = 0; word < words; ++word)
    write_entry(tables.words[word], tables.word_counts[word], false, out);
  const std::string prefix(tables.is_from_fasttext ? "" : label_prefix);
  for (Id label = 0; label < labels; ++label)
    write_entry(prefix + std::string(tables.labels[label]), tables.label_counts[label], true, out);

  write_struct(layout::MatrixHead{0, Index{words} + chars.buckets, tables.size}, out);
  for (Id word = 0; word < words; ++word) out.write(tables.row(word));
  const std::vector<float> zeros(tables.size);
  for (Index bucket = 0, row = words; bucket < chars.buckets; ++bucket) {
    const bool has_row = !tables.buckets || (row < tables.rows() && (*tables.buckets)[row - words] == bucket);
    out.write(has_row ? tables.row(row++) : raw_bytes(zeros));
  }
  write_struct(layout::MatrixHead{0, labels, tables.size}, out);
  write_raw(tables.output, out);
  out.flush();
}

Index fasttext_file_bytes(const ClassifierTables& tables) {
  const KeySizes words(tables.words), labels(tables.labels);
  const Index entries = words.count + labels.count, rows = entries + tables.ngrams.chars.buckets;
  return static_cast<Index>(sizeof(layout::Preamble) + 2 * sizeof(layout::MatrixHead) +
                            entries * (1 + sizeof(layout::EntryTail)) + labels.count * label_prefix.size() +
                            words.bytes + labels.bytes + rows * tables.size * sizeof(float));
}

}  // namespace weft
