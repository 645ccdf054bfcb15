// An encoder-decoder's languages, its model file, and its initialisation from a parent.
#include "models/seq2seq/model.h"

#include "models/seq2seq/transformer/packed.h"

namespace weft {
namespace {

constexpr const char* absences_name = "absent-sources";

NetworkShape checked_shape_of(const ModelFile& file) {
  if (file.kind() == Seq2SeqModel::kind) return network_shape_of(file);
  throw Error("{}: this model is of the kind {}; give one from weft-nmt", file.name(), quote(file.kind()));
}

std::vector<Language> languages_of(const ModelFile& file, int sources) {
  std::vector<Language> languages;
  for (int side = 0; side <= sources; ++side) languages.emplace_back(file, side_name(side, sources));
  return languages;
}

bool have_same_pieces(const Language& one, const Language& other) {
  const WordTable &ours = one.vocabulary.words, &theirs = other.vocabulary.words;
  bool is_same = one.pieces && one.pieces == other.pieces && ours.size() == theirs.size();
  for (Id id = 0; is_same && id < ours.size(); ++id) is_same = ours[id] == theirs[id];
  return is_same;
}

std::unique_ptr<NetworkWeights> make_network(const NetworkShape& shape,
                                             const std::vector<Language>& languages) {
  const Language& target = languages.back();
  std::vector<Id> sizes(languages.size());
  for (size_t side = 0; side < sizes.size(); ++side) sizes[side] = languages[side].vocabulary.words.size();
  if (!shape.is_transformer())
    return std::make_unique<RecurrentWeights>(shape, sizes, target.vocabulary.class_starts);
  if (std::ranges::all_of(languages, [&](const Language& side) { return have_same_pieces(side, target); }))
    sizes.resize(1);
  return std::make_unique<TransformerWeights>(shape, sizes);
}

std::optional<Index> number_option(const ModelFile& file, const std::string& name) {
  const auto found = file.options.find(name);
  return found == file.options.end() ? std::nullopt : parse_number<Index>(found->second);
}

// A corpus of sentences has hardly any line of over four times the mean length, and none beyond the limit.
Index estimate_longest_line(const ModelVocabulary& vocabulary, Index max_length) {
  const auto lines = static_cast<double>(std::max<Index>(vocabulary.counts[vocabulary.end], 1));
  const double mean = std::accumulate(vocabulary.counts.begin(), vocabulary.counts.end(), -lines) / lines;
  return std::llround(std::max(1.0, std::min(4 * mean, static_cast<double>(max_length))));
}

// A Transformer has no output bias to lower, so each copy of <unk> would be as probable as that. The mean of
// the embeddings has the mean logit, which is far below the best.
std::vector<Real> mean_row(std::span<const Real> values, Index width) {
  std::vector<Real> mean(width);
  const Index rows = std::ssize(values) / width;
  for (Index i = 0; i < std::ssize(values); ++i) mean[i % width] += values[i] / static_cast<Real>(rows);
  return mean;
}

}  // namespace

Language::Language(const ModelFile& file, const std::string& side)
    : vocabulary(file, side), pieces(PieceModel::load(file, side)) {}

void Language::save(ModelFile& file, const std::string& side) const {
  vocabulary.save(file, side);
  if (pieces) pieces->save(file, side);
}

std::vector<Id> Language::encode(const Tokens& words) const {
  const Tokens tokens = split(words);
  std::vector<Id> ids(tokens.size() + 1, vocabulary.end);
  for (size_t i = 0; i < tokens.size(); ++i) ids[i] = vocabulary.id_of(tokens[i]);
  return ids;
}

bool Language::has_words_of(const Language& other) const {
  const WordTable &ours = vocabulary.words, &theirs = other.vocabulary.words;
  bool is_same = ours.size() == theirs.size() && pieces.has_value() == other.pieces.has_value();
  for (Id id = 0; is_same && id < ours.size(); ++id) is_same = theirs.find(ours[id]) != no_word;
  return is_same;
}

void Language::extend(const Vocabulary& text, VocabularyLimits limits) {
  std::vector<WordCount> ordinary;
  for (Id id = 0; id < text.size(); ++id) {
    if (text.words()[id] != unknown_word) ordinary.push_back({text.words()[id], text.counts()[id]});
  }
  const Vocabulary wanted(std::move(ordinary), limits);
  const ModelVocabulary old = vocabulary;
  const Id place = *std::ranges::upper_bound(old.class_starts, old.unknown);
  vocabulary.words.clear();
  for (Id id = 0; id < old.words.size(); ++id) {
    for (Id other = 0; id == place && other < wanted.size(); ++other) {
      if (old.words.find(wanted.words()[other]) == no_word) vocabulary.words.insert(wanted.words()[other]);
    }
    vocabulary.words.insert(old.words[id]);
  }

  const Id added = vocabulary.words.size() - old.words.size();
  const auto shift = [&](Id& id) { id += id >= place ? added : 0; };
  std::ranges::for_each(vocabulary.class_starts, shift);
  shift(vocabulary.start);
  shift(vocabulary.end);
  vocabulary.counts.insert(vocabulary.counts.begin() + place, added, 0);
  Index oov_count = 0;
  for (Id id = 0; id < text.size(); ++id) {
    const Id own = vocabulary.words.find(text.words()[id]);
    vocabulary.counts[own == no_word ? vocabulary.unknown : own] += text.counts()[id];
    oov_count += own == no_word ? 1 : 0;
  }
  vocabulary.oov_types = std::max(old.oov_types - added, oov_count);
}

Seq2SeqModel::Seq2SeqModel(const NetworkShape& shape, std::vector<Language> sides)
    : languages(std::move(sides)), network(make_network(shape, languages)), was_absent(shape.sources) {}

Seq2SeqModel::Seq2SeqModel(const ModelFile& file) : Seq2SeqModel(file, checked_shape_of(file)) {}

Seq2SeqModel::Seq2SeqModel(const ModelFile& file, const NetworkShape& shape)
    : Seq2SeqModel(shape, languages_of(file, shape.sources)) {
  if (shape.output != OutputKind::classes && target().vocabulary.class_starts.size() > 2)
    throw file.damaged("it has classes but no use for them");
  was_streamed = !is_transformer() && file.options.contains("stream") && file.options.at("stream") == "true";
  if (sources() > 0) {
    const std::span<const std::int32_t> stored = file.get<std::int32_t>(absences_name, {sources()});
    was_absent.assign(stored.begin(), stored.end());
  }
  for (int side = 0; side <= sources(); ++side) {
    const Index max_length = number_option(file, "max-length").value_or(100);
    Index estimate = estimate_longest_line(languages[side].vocabulary, max_length);
    if (side < sources() && was_absent[side] != 0)  // its empty lines lower its mean
      estimate = std::max(estimate, estimate_longest_line(target().vocabulary, max_length));
    longest_lines.push_back(number_option(file, longest_line_option(side, sources())).value_or(estimate));
  }
  require_values(network->layout, file);
  network->values = ParameterValues(network->layout, "the weights");
  load_values(network->layout, file, network->values);
}

void Seq2SeqModel::init_from(const Seq2SeqModel& parent, const std::vector<bool>& continues_parent) {
  const NetworkWeights& theirs = *parent.network;
  const auto copy_by_word = [&](int side, Parameter from, Parameter to, Index width) {
    const ModelVocabulary &known = parent.languages[side].vocabulary, &own = languages[side].vocabulary;
    const std::vector<Real> old = download(theirs.values.vector(from));
    std::vector<Real> rows = download(network->values.vector(to));
    const auto unknown = old.begin() + known.unknown * width;
    const std::vector<Real> of_new_word = is_transformer() && side == sources()
                                              ? mean_row(old, width)
                                              : std::vector<Real>(unknown, unknown + width);
    for (Id word = 0; word < to.size() / width; ++word) {
      const Id row = known.words.find(own.words[word]);
      if (row != no_word || continues_parent[side])
        std::copy_n(row != no_word ? &old[row * width] : of_new_word.data(), width, &rows[word * width]);
    }
    upload(rows, network->values.vector(to));
  };
  for (const Layout::Entry& entry : network->layout.entries()) {
    if (entry.role == Layout::Role::embedding) continue;
    const Parameter from = theirs.layout.find(entry.name)->place, to = entry.place;
    const bool is_bias = entry.name == "output.bias";
    if (is_bias || entry.name == "output.weight") {
      copy_by_word(sources(), from, to, is_bias ? 1 : to.columns);
    } else if (from.size() == to.size()) {  // all but the weights of other classes
      copy(theirs.values.vector(from), network->values.vector(to));
    }
  }
  for (int side = 0; side <= sources(); ++side)
    copy_by_word(side, theirs.embedding(side), network->embedding(side), network->shape.size);
  if (continues_parent.back() && !is_transformer()) lower_new_biases(parent.target().vocabulary);
}

// The new words share a tenth of the probability of <unk> by their counts, so that none wins before training.
void Seq2SeqModel::lower_new_biases(const ModelVocabulary& known) {
  const ModelVocabulary& own = target().vocabulary;
  std::vector<Id> added;
  double total = 0;
  for (Id word = 0; word < own.start; ++word) {
    if (known.words.find(own.words[word]) != no_word) continue;
    added.push_back(word);
    total += static_cast<double>(own.counts[word]);
  }
  const Vector bias = network->values.vector(lstm().output.bias);
  std::vector<Real> biases = download(bias);
  for (const Id word : added)
    biases[word] += static_cast<Real>(std::log(0.1 * static_cast<double>(own.counts[word]) / total));
  upload(biases, bias);
}

// Rotary positions fail at distances that training never had, so a language model reads a longer line in
// windows. A translation cannot do without its beginning, and only a runaway one gets them.
Index Seq2SeqModel::context() const {
  constexpr Index shortest = 64, of_translation = 4096, longest = 1 << 20;
  if (longest_lines.empty()) return of_translation;
  return std::clamp(longest_lines.back(), sources() > 0 ? of_translation : shortest, longest) + 1;
}

void Seq2SeqModel::pack(ComputeType type) {
  if (!is_transformer()) return lstm().pack(type);
  packed_transformer_ = std::make_shared<PackedTransformer>(transformer(), context(), type);
}

std::shared_ptr<const PackedTransformer> Seq2SeqModel::packed_transformer() const {
  if (packed_transformer_) return packed_transformer_;
  return std::make_shared<PackedTransformer>(transformer(), context(), ComputeType::float32);
}

ModelFile Seq2SeqModel::describe() const {
  ModelFile file(kind);
  file.options = network->shape.options();
  if (!is_transformer()) file.options["stream"] = was_streamed ? "true" : "false";
  for (int side = 0; side <= sources(); ++side) languages[side].save(file, side_name(side, sources()));
  for (int side = 0; side < std::ssize(longest_lines); ++side)
    file.options[longest_line_option(side, sources())] = std::to_string(longest_lines[side]);
  if (sources() > 0) file.add(absences_name, {sources()}, was_absent);
  return file;
}

}  // namespace weft
