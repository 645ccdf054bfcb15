// A back-off n-gram model.
#include "models/ngram/backoff_model.h"

#include "io/word_vectors.h"
#include "models/ngram/piece_text.h"

namespace weft {
namespace {

ModelFile with_unknown_types(ModelFile file, Index types) {
  if (types > 0) file.options[BackoffModel::unknown_types_key] = std::to_string(types);
  return file;
}

ModelFile file_of(const WordTable& words, std::vector<NgramArrays> levels) {
  ModelFile file = BackoffModel::empty_file(words, std::ssize(levels));
  for (int length = 1; length <= std::ssize(levels); ++length) {
    const auto add = [&](std::string_view part, auto& values) {
      const Index size = std::ssize(values);
      file.add(BackoffModel::tensor_name(length, part), {size}, std::move(values));
    };
    NgramArrays& level = levels[length - 1];
    add("starts", level.starts);
    add("words", level.words);
    add("probabilities", level.probabilities);
    if (length < std::ssize(levels)) add("backoffs", level.backoffs);
  }
  return file;
}

ModelFile of_ngram_kind(ModelFile file) {
  if (file.kind() == BackoffModel::kind) return file;
  throw Error("{}: this model is of the kind {}; give an ARPA file or a model from weft-ngram", file.name(),
              quote(file.kind()));
}

// Views the tensors of a level, and checks that no search can leave them.
class LevelReader {
 public:
  LevelReader(const ModelFile& file, int length, Id words, Index contexts, bool has_backoffs)
      : file_(file), length_(length), words_(words), contexts_(contexts), has_backoffs_(has_backoffs) {}

  NgramLevel plain() const {
    const std::span<const Node> starts = get<Node>("starts", contexts_ + 1);
    const Node size = checked_size(starts);
    const std::span<const Id> words = get<Id>("words", size);
    check_words(words);
    return {starts, words, get<float>("probabilities", size),
            has_backoffs_ ? get<float>("backoffs", size) : std::span<const float>()};
  }

  NgramLevel packed() const {
    constexpr Index block_size = NgramStarts::block_size, widest = 32;
    const std::span<const Node> blocks =
        get<Node>("start-blocks", 2 * divide_up(contexts_ + 1, block_size) + 2);
    require(blocks.front() == 0);
    for (size_t i = 2; i < blocks.size(); i += 2)
      require(blocks[i] >= blocks[i - 2] && blocks[i] - blocks[i - 2] <= widest);
    const NgramStarts starts(
        blocks, get<char>("start-differences", blocks[blocks.size() - 2] * block_size / 8 + bit_padding),
        contexts_ + 1);
    const size_t size = checked_size(starts);
    const EntryLayout layout(words_, has_backoffs_);
    const std::span<const char> entries = get<char>("entries", layout.bytes(static_cast<Index>(size)));
    const NgramColumn<Id> words(entries, size, layout, 0);
    check_words(words);
    const auto values = [&](std::string_view part, unsigned offset) {
      return NgramColumn<float>(entries, size, layout, offset, get<float>(part, EntryLayout::codes));
    };
    return {starts, words, values("probability-codebook", layout.word_bits),
            has_backoffs_ ? values("backoff-codebook", layout.word_bits + EntryLayout::code_bits)
                          : NgramColumn<float>()};
  }

 private:
  template <class Value>
  std::span<const Value> get(std::string_view part, Index size) const {
    return file_.get<Value>(BackoffModel::tensor_name(length_, part), {size});
  }

  void require(bool fits) const {
    if (!fits) throw file_.damaged(fmt::format("its {}-grams do not fit together", length_));
  }

  // These loops have no early end, which lets the compiler use vectors.
  Node checked_size(const auto& starts) const {
    int faults = starts[0] != 0;
    Node last = 0;
    for (size_t i = 1; i < starts.size(); ++i) {
      const Node start = starts[i];
      faults |= start < std::exchange(last, start);
    }
    require(faults == 0 && (length_ > 1 || last == words_));
    return last;
  }

  void check_words(const auto& words) const {
    int faults = 0;
    for (size_t i = 0; i < words.size(); ++i)
      faults |= static_cast<unsigned>(words[i]) >= static_cast<unsigned>(words_);
    require(faults == 0);
  }

  const ModelFile& file_;
  int length_;
  Id words_;
  Index contexts_;
  bool has_backoffs_;
};

}  // namespace

BackoffModel::BackoffModel(const WordTable& words, std::vector<NgramArrays> levels,
                           Index stated_unknown_types)
    : BackoffModel(with_unknown_types(file_of(words, std::move(levels)), stated_unknown_types)) {}

BackoffModel::BackoffModel(ModelFile file)
    : file_(of_ngram_kind(std::move(file))),
      words_(file_.words(words_tensor)),
      unknown_(words_.find(unknown_word)),
      start_(words_.find(sentence_start)),
      end_(words_.find(sentence_end)) {
  if (unknown_ == no_word) throw file_.damaged("its words lack <unk>");
  if (end_ == no_word) end_ = unknown_;
  const auto option = file_.options.find("order");
  const int order = option == file_.options.end() ? 0 : parse_number<int>(option->second).value_or(0);
  if (order < 1 || order > max_ngram_order) throw file_.damaged("its order makes no sense");
  if (is_quantized() && file_.options.at(quantize_key) != "int8") {
    throw Error("{}: this weft cannot read a model that is quantised to {}; use a newer weft", file_.name(),
                quote(file_.options.at(quantize_key)));
  }
  if (is_quantized() && !file_.options.contains(exact_checksum_key))
    throw file_.damaged("it names no exact model");
  for (int length = 1; length <= order; ++length) {
    const LevelReader reader(file_, length, words_.size(), length == 1 ? 1 : levels_.back().size(),
                             length < order);
    levels_.push_back(length > 1 && is_quantized() ? reader.packed() : reader.plain());
  }
  // These get sorted, which a NaN could lead out of the array.
  if (!all_finite(file_.get<float>(tensor_name(1, "probabilities"), {words_.size()})))
    throw file_.damaged("a 1-gram has no finite probability");
  if (const auto stated = file_.options.extract(unknown_types_key)) {
    stated_unknown_types_ = parse_number<Index>(stated.mapped()).value_or(0);
    if (stated_unknown_types_ < 1) throw file_.damaged("its number of unknown types makes no sense");
  }
  unknown_types_ = stated_unknown_types_ > 0 ? stated_unknown_types_ : derive_unknown_types();
}

ModelFile BackoffModel::empty_file(const WordTable& words, Index order, Index stated_unknown_types) {
  ModelFile file(kind);
  file.options["order"] = std::to_string(order);
  file.add_words(words_tensor, words);
  return with_unknown_types(std::move(file), stated_unknown_types);
}

std::string BackoffModel::tensor_name(int length, std::string_view part) {
  return fmt::format("{}-grams.{}", length, part);
}

std::string BackoffModel::checksum() const {
  return is_quantized() ? file_.options.at(exact_checksum_key) : file_.checksum();
}

ModelFile BackoffModel::into_file() && { return with_unknown_types(std::move(file_), stated_unknown_types_); }

Index BackoffModel::derive_unknown_types() const {
  constexpr double log10_of_zero = -99, largest_exponent = 18;
  const NgramColumn<float>& unigrams = levels_.front().probabilities;
  double rarest = unigrams[unknown_];
  for (Id word = 0; word < words_.size(); ++word) {
    if (word != start_ && word != end_ && unigrams[word] > log10_of_zero)
      rarest = std::min<double>(rarest, unigrams[word]);
  }
  return std::llround(std::pow(10.0, std::min(unigrams[unknown_] - rarest, largest_exponent)));
}

void BackoffModel::index() {
  samples_.resize(levels_.size());
  for (size_t k = 1; k < levels_.size(); ++k) {
    samples_[k].resize(divide_up(levels_[k].size(), NgramLevel::sample_step));
    for (size_t i = 0; i < samples_[k].size(); ++i)
      samples_[k][i] = levels_[k].words[i * NgramLevel::sample_step];
    levels_[k].samples = samples_[k];
  }
}

NgramState BackoffModel::start_state(bool bos) const {
  NgramState state;
  if (bos && start_ != no_word) advance(state, start_, state);
  return state;
}

double BackoffModel::advance_long(const NgramState& from, Id word, NgramState& to) const {
  std::array<Node, max_ngram_order> history;
  int length = from.unpack(levels_, history.data());
  const double score = extend_history(levels_, history.data(), length, word);
  to = NgramState(std::span(history).first(length));
  return natural_log(score);
}

Properties BackoffModel::describe(const std::string& format) const {
  Properties properties = {{"kind", "ngram model"}, {"format", format}, {"order", std::to_string(order())}};
  for (int length = 1; length <= order(); ++length)
    properties.emplace_back(fmt::format("{}-grams", length), std::to_string(levels_[length - 1].size()));
  properties.emplace_back(unknown_types_key, std::to_string(unknown_types_));
  if (const auto pieces = pieces_of(*this)) properties.emplace_back("pieces", std::to_string(pieces->size()));
  if (is_quantized()) properties.emplace_back(quantize_key, file_.options.at(quantize_key));
  properties.emplace_back("checksum", checksum());
  return properties;
}

}  // namespace weft
