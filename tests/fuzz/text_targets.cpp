// Fuzz targets for text, vocabularies and classes.
#include "api/describe.h"
#include "base/unicode.h"
#include "fuzz/harness.h"
#include "io/compression.h"
#include "support/encodings.h"
#include "text/classes.h"
#include "text/corpus.h"
#include "text/record_stream.h"
#include "text/tokenize.h"

namespace weft {
namespace {

std::vector<std::string> lines_in(const std::string& path) {
  std::vector<std::string> lines;
  LineReader in(path);
  for (std::string_view line; in.next(line);) lines.push_back(fmt::format("{}\n{}", line, in.line_end()));
  return lines;
}

void check_other_forms(const std::string& path) {
  const std::vector<std::string> lines = lines_in(path);
  const std::string text = bytes_in(path);
  if (find_invalid_utf8(text) != std::string::npos || text.starts_with("\uFEFF")) return;
  require_true("UTF-16 in gzip gives the same lines", [&] {
    return lines_in(save_as("copy", Compressor::for_name(".gz")->compress(
                                        as_utf16("\uFEFF" + text, /*big_endian=*/true), true))) == lines;
  });
}

constexpr VocabularyLimits every_word{.min_count = 0};

void annotate_records(const std::string& from, const std::string& label) {
  const RecordOptions options{{.field = "a.b"}, label, {"new"}, /*skips_broken=*/true};
  const std::array<FieldValue, 1> values = {std::string_view("=\"a\",\tb\n")};
  save_as("output", [&](OutputFile& out) {
    RecordStream({from}, options, true).for_each_batch("", &out, [&](RecordBatch& batch, int) {
      for (const ParsedRecord& record : batch.records()) batch.annotate(record, values);
    });
  });
}

}  // namespace

void fuzz_text(const std::string& path) {
  const CorpusSource source{.paths = {path}, .vocabulary_path = "", .limits = every_word};
  const Index way = way_for(path, 5);
  if (way == 0) check_other_forms(path);
  if (way == 1) read_corpus(source);
  if (way == 2) read_sentences(source);
  if (way == 3) describe_file(path);
  if (way == 4) {
    TextBlocks text(source.paths);
    save_as("output", [&](OutputFile& out) { tokenize_text(text, {.lowercase = true}, out); });
  }
}

void fuzz_records(const std::string& path) {
  for (const char* label : {"", "a.b", "c"}) allow_refusal([&] { annotate_records(path, label); });
  const TextFormat format{.field = "a.b", .is_parallel = way_for(path, 2) == 0};
  RecordReader records(path, format);
  Index lines = 0;
  for (Record record; records.next(record);) lines += 1 + std::ranges::count(record.text, '\n');
  require_true("parallel records are one line each",
               [&] { return !format.is_parallel || lines == records.count(); });
  TextBlocks text({path}, TextBlocks::least_block_size, format);
  for (TextBlock block; text.next(block);) continue;
}

void fuzz_vocabulary(const std::string& path) {
  const auto copy = [](const std::string& from, const std::string& to) {
    const Vocabulary vocabulary = read_vocabulary(LineReader(from), every_word);
    frequency_classes(vocabulary, 3);
    return save_as(to, [&](OutputFile& out) { write_vocabulary(vocabulary, out); });
  };
  copy(path, "output");
  require_true("a vocabulary reads back",
               [&] { return bytes_in(copy("output", "copy")) == bytes_in("output"); });
}

void fuzz_classes(const std::string& path) {
  const Vocabulary vocabulary({{"the", 3}, {"a", 2}, {"cat", 2}, {"0", 1}}, every_word);
  const std::vector<std::string> layouts = class_layout_names();
  allow_refusal([&] { read_classes(path, vocabulary, layouts[way_for(path, std::ssize(layouts))]); });

  const std::vector<Id> classes = read_classes(path, vocabulary, "");
  save_as("output", [&](OutputFile& out) { write_classes(vocabulary, classes, out); });
  require_true("classes read back", [&] { return read_classes("output", vocabulary, "") == classes; });
}

}  // namespace weft
