// Describes a file of any kind that weft reads.
#include "api/describe.h"

#include <algorithm>

#include "base/unicode.h"
#include "io/fasttext.h"
#include "io/input_file.h"
#include "io/line_reader.h"
#include "io/read_vectors.h"
#include "io/text_row.h"
#include "models/classifier/classifier.h"
#include "models/ngram/arpa.h"
#include "models/pretrained/folder.h"
#include "text/phrases.h"
#include "text/text_blocks.h"
#include "text/vocabulary.h"

namespace weft {
namespace {

// A property must stay on its line, whatever bytes the file holds.
std::string printable(const std::string& text) {
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  const bool is_plain =
      std::none_of(text.begin(), text.end(), is_control) && find_invalid_utf8(text) == std::string::npos;
  return is_plain ? text : quote(text);
}

// The tensors under "training." are a checkpoint's optimizer state, and those under "analog." devices.
Index count_weights(const ModelFile& model) {
  Index weights = 0;
  for (const auto& [name, tensor] : model.tensors()) {
    const bool holds_values =
        model.has(name + ".scales") || (tensor.type() == "F32" && !name.ends_with(".scales"));
    if (holds_values && !name.starts_with("training.") && !name.starts_with("analog."))
      weights += tensor.count();
  }
  return weights;
}

Properties describe_model(const ModelFile& model) {
  Properties properties;
  const auto add = [&](const std::string& name, const std::string& value) {
    properties.emplace_back(printable(name), printable(value));
  };
  add("kind", model.kind() + (model.progress.empty() ? " model" : " checkpoint"));
  add("format version", std::to_string(ModelFile::format_version));
  const std::vector<std::string> sides = model.sides();
  for (const std::string& side : sides)
    add(sides.size() > 1 ? side + " words" : "words", std::to_string(model.words("words." + side).size()));
  add("weights", std::to_string(count_weights(model)));
  for (const auto& [name, value] : model.options) add("option " + name, value);
  for (const auto& [name, value] : model.progress) add("progress " + name, value);
  for (const auto& [name, tensor] : model.tensors()) add("tensor " + name, tensor.describe());
  return properties;
}

Properties describe_folder(PretrainedFolder folder) {
  folder.map_tensors();
  Properties properties = folder.describe();
  properties.emplace_back("tokens", std::to_string(folder.read_tokenizer()->tokens().size()));
  return properties;
}

enum class Kind { vectors, vocabulary, text };

bool ends_in_count(const std::vector<std::string_view>& fields) {
  return fields.size() == 2 && parse_number<Index>(fields[1]);
}

// For other binary files, the vector reader gives the best error message.
Kind guess_kind(std::string_view start) {
  if (start.substr(0, 64).find('\0') != std::string_view::npos) return Kind::vectors;
  const std::string_view first = take_line(start), second = take_line(start);
  if (first.find("|||") != std::string_view::npos) return Kind::text;  // an n-best line ends in a number too
  const std::vector<std::string_view> fields = split_tokens(first);
  if (ends_in_count(fields) && parse_number<Index>(fields[0])) return Kind::vectors;
  if (ends_in_count(fields) && (second.empty() || ends_in_count(split_tokens(second))))
    return Kind::vocabulary;
  const Index values = count_values(first);
  return values > 0 && (second.empty() ? values > 1 : count_values(second) == values) ? Kind::vectors
                                                                                      : Kind::text;
}

Properties describe_vectors(ByteReader bytes, Index file_size) {
  const auto [vectors, format, subwords, counts] = read_vectors(std::move(bytes), {}, file_size);
  return {{"kind", "word vectors"},
          {"format", std::string(vector_format_name(format.value()))},
          {"words", std::to_string(vectors.rows())},
          {"size", std::to_string(vectors.size)}};
}

Properties describe_fasttext(ByteReader bytes, Index file_size) {
  const FastTextModel model = read_fasttext(std::move(bytes), {.file_size = file_size});
  const FastTextTraining& training = model.training;
  const CharNgrams& ngrams = model.subwords.ngrams;
  return {{"kind", "word vectors"},
          {"format", "fasttext"},
          {"words", std::to_string(model.own.rows())},
          {"size", std::to_string(model.own.size)},
          {"char-ngrams", ngrams.exist() ? fmt::format("{}-{}", ngrams.shortest, ngrams.longest) : "none"},
          {"buckets", std::to_string(ngrams.buckets)},
          {"buckets-used", std::to_string(model.subwords.buckets.size())},
          {"model", training.cbow ? "cbow" : "skip-gram"},
          {"window", std::to_string(training.window)},
          {"negative", std::to_string(training.negative)},
          {"epochs", std::to_string(training.epochs)},
          {"min-count", std::to_string(training.min_count)},
          {"sample", fmt::format("{}", training.sample)},
          {"tokens", std::to_string(training.tokens)}};
}

// `file` has what the container shows.
Properties describe_classifier(const Classifier& classifier, Properties file) {
  for (Id label = 0; label < classifier.labels().size(); ++label) {
    file.emplace_back("label " + printable(std::string(classifier.labels()[label])),
                      std::to_string(classifier.tables().label_counts[label]));
  }
  return file;
}

Properties describe_vocabulary(LineReader lines) {
  const Vocabulary vocabulary = read_vocabulary(std::move(lines), {.min_count = 0});
  return {{"kind", "vocabulary"},
          {"words", std::to_string(vocabulary.size() - 1)},
          {"tokens", std::to_string(vocabulary.total_count())}};
}

Properties describe_json(LineReader lines) {
  for (std::string_view line; lines.next(line);) continue;
  return {{"kind", "JSON"}, {"lines", std::to_string(lines.line_number())}};
}

Properties describe_text(TextBlocks text) {
  WordTable words;
  Index tokens = 0;
  for (TextBlock block; text.next(block);) {
    for (const std::string_view token : split_tokens(block.text)) {
      words.insert(token);
      ++tokens;
    }
  }
  return {{"kind", "text"},
          {"lines", std::to_string(text.line_counts().front())},
          {"tokens", std::to_string(tokens)},
          {"words", std::to_string(words.size())}};
}

}  // namespace

Properties describe_file(const std::string& path) {
  if (is_folder(path)) return describe_folder(PretrainedFolder(path));
  ByteReader bytes = decode_by_bom(open_input(path));
  if (is_fasttext_classifier(bytes)) {
    const Classifier classifier = Classifier::open(std::move(bytes), path);
    return describe_classifier(classifier, classifier.describe());
  }
  if (is_fasttext(bytes)) return describe_fasttext(std::move(bytes), check_input(path));
  if (is_safetensors(bytes)) {
    ModelFile model = ModelFile::map(std::move(bytes), path);
    if (model.kind() == classifier_kind) {
      Properties file = describe_model(model);
      return describe_classifier(Classifier(std::move(model)), std::move(file));
    }
    return model.kind() == BackoffModel::kind ? BackoffModel(std::move(model)).describe("binary")
                                              : describe_model(model);
  }
  if (is_json(bytes)) return describe_json(LineReader(std::move(bytes)));
  if (is_arpa(bytes)) return read_arpa(std::move(bytes), check_input(path)).describe("ARPA");
  if (is_phrase_file(bytes))
    return {{"kind", "phrases"},
            {"phrases", std::to_string(read_phrases(LineReader(std::move(bytes))).size())}};
  switch (guess_kind(bytes.peek(size_t{1} << 17))) {
    case Kind::vectors: return describe_vectors(std::move(bytes), check_input(path));
    case Kind::vocabulary: return describe_vocabulary(LineReader(std::move(bytes)));
    default: return describe_text(TextBlocks(std::move(bytes), check_input(path)));
  }
}

}  // namespace weft
