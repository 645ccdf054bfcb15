// SentencePiece models.
#include "text/pieces.h"

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <algorithm>
#include <set>

#include "base/logging.h"
#include "base/unicode.h"
#include "io/model_file.h"
#include "text/model_tokenizer.h"

namespace weft {
namespace {

// Without their EOS.
std::vector<std::span<const Id>> lines_of(const std::vector<Id>& ids) {
  std::vector<std::span<const Id>> lines;
  for (auto first = ids.begin(), end = first; (end = std::find(first, ids.end(), end_id)) != ids.end();
       first = end + 1)
    lines.emplace_back(first, end);
  return lines;
}

Tokens words_of(std::span<const Id> line, const WordTable& words) {
  Tokens tokens(line.size());
  std::ranges::transform(line, tokens.begin(), [&](Id id) { return words[id]; });
  return tokens;
}

// A tab would become a piece, so there are only single spaces.
std::string with_spaces(const Tokens& words, bool in_nfc = false) {
  return in_nfc ? to_nfc(join_list(words, " ")) : join_list(words, " ");
}

// The BPE trainer packs a position in a word into 15 bits, and crashes beyond them.
std::string with_long_words_broken(std::string line) {
  constexpr size_t most_characters = 32760;
  if (line.size() <= most_characters) return line;
  std::string broken;
  for (size_t at = 0, run = 0; at < line.size();) {
    const Character next = first_character(std::string_view(line).substr(at));  // or one stray byte
    run = next.code == ' ' ? 0 : run + 1;
    broken.append(line, at, next.size);
    at += next.size;
    if (run < most_characters) continue;
    broken += ' ';
    run = 0;
  }
  return broken;
}

// A piece belongs to the last word that it overlaps. One that spells only space, or nothing, goes to the
// next.
std::vector<Id> word_of_each_piece(const sentencepiece::ImmutableSentencePieceText& cut) {
  const std::string& text = cut.text();
  const Tokens words = split_tokens(text);
  std::vector<Id> positions;
  size_t word = 0;
  const auto start_of = [&](size_t i) { return static_cast<size_t>(words[i].data() - text.data()); };
  for (const auto& piece : cut.pieces()) {
    while (word + 1 < words.size() &&
           (start_of(word + 1) < piece.end() || start_of(word) + words[word].size() <= piece.begin()))
      ++word;
    positions.push_back(static_cast<Id>(word));
  }
  return positions;
}

class LineIterator final : public sentencepiece::SentenceIterator {
 public:
  LineIterator(const Sentences& text, bool in_nfc)
      : words_(text.vocabulary.words()), lines_(lines_of(text.text.ids)), in_nfc_(in_nfc) {
    spell();
  }

  bool done() const override { return at_ == lines_.size(); }
  const std::string& value() const override { return line_; }
  sentencepiece::util::Status status() const override { return {}; }

  void Next() override {
    ++at_;
    spell();
  }

 private:
  void spell() {
    line_ = done() ? "" : with_long_words_broken(with_spaces(words_of(lines_[at_], words_), in_nfc_));
  }

  const WordTable& words_;
  std::vector<std::span<const Id>> lines_;
  bool in_nfc_;
  size_t at_ = 0;
  std::string line_;
};

// All of the file, unless it is far too large for a model.
std::string bytes_of_model(const std::string& path) {
  constexpr size_t far_beyond_any_model = size_t{1} << 28;
  ByteReader in = open_input(path);
  size_t size = size_t{1} << 20;
  while (size < far_beyond_any_model && in.peek(size).size() >= size) size *= 2;
  return std::string(in.peek(size));
}

class SentencePieceTokenizer final : public ModelTokenizer {
 public:
  SentencePieceTokenizer(const std::string& path, bool adds_space) : adds_space_(adds_space) {
    if (!processor_.LoadFromSerializedProto(bytes_of_model(path)).ok())
      throw Error("{}: this is no SentencePiece model; copy the file again", input_name(path));
    for (int id = 0; id < processor_.GetPieceSize(); ++id) tokens_.push_back(processor_.IdToPiece(id));
    unk_ = processor_.unk_id();
    line_end_ = processor_.EncodeAsIds("\n");
  }

  // The library always puts a space first, so a continuation follows a line end, whose ids are then dropped.
  std::vector<Id> encode(std::string_view text, TextPosition position) const override {
    if (position == TextPosition::start && adds_space_) return processor_.EncodeAsIds(text);
    std::vector<Id> ids = processor_.EncodeAsIds("\n" + std::string(text));
    auto first = std::ranges::mismatch(ids, line_end_).in1;
    if (first != ids.begin() && first[-1] == unk_ && starts_unknown(text)) --first;  // one <unk> for both
    return {first, ids.end()};
  }

  std::string text_of(Id id) const override {
    const bool is_text = id < std::ssize(tokens_) && !processor_.IsControl(id) && !processor_.IsUnknown(id);
    return is_text ? text_of_piece(tokens_[id]) : "";
  }

 private:
  bool starts_unknown(std::string_view text) const {
    return !text.empty() &&
           std::ranges::count(processor_.EncodeAsIds(text.substr(0, first_character(text).size)), unk_) > 0;
  }

  sentencepiece::SentencePieceProcessor processor_;
  std::vector<Id> line_end_;
  bool adds_space_;
};

}  // namespace

std::unique_ptr<ModelTokenizer> read_sentencepiece(const std::string& path, bool adds_space) {
  return std::make_unique<SentencePieceTokenizer>(path, adds_space);
}

std::optional<PieceModel> PieceModel::from_bytes(std::string bytes, bool uses_nfc) {
  auto processor = std::make_shared<sentencepiece::SentencePieceProcessor>();
  if (!processor->LoadFromSerializedProto(bytes).ok()) return std::nullopt;
  PieceModel model;
  model.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  model.processor_ = std::move(processor);
  model.uses_nfc_ = uses_nfc;
  return model;
}

PieceModel PieceModel::read(const std::string& path) {
  if (std::optional<PieceModel> model = from_bytes(bytes_of_model(path), /*uses_nfc=*/false))
    return *std::move(model);
  throw Error("{}: this is no SentencePiece model; give the .model file from spm_train, or use {}",
              input_name(path), option_name("pieces"));
}

std::optional<PieceModel> PieceModel::load(const ModelFile& file, const std::string& side) {
  const std::string name = "pieces." + side;
  if (!file.has(name)) return std::nullopt;
  const std::span<const char> bytes = file.get<char>(name, {file.tensors().at(name).count()});
  std::optional<PieceModel> model = from_bytes({bytes.begin(), bytes.end()}, file.has("nfc." + side));
  if (!model) throw file.damaged(fmt::format("{} is no SentencePiece model", name));
  return model;
}

void PieceModel::save(ModelFile& file, const std::string& side) const {
  file.add("pieces." + side, {std::ssize(bytes())}, std::vector<char>(bytes().begin(), bytes().end()));
  if (uses_nfc_) file.add("nfc." + side, {1}, std::vector<std::int32_t>{1});
}

PieceModel PieceModel::train(const Sentences& text, int size, bool uses_nfc, const std::string& name) {
  LineIterator lines(text, uses_nfc);
  std::string bytes;
  // Given as one string, the options would be printed.
  const std::unordered_map<std::string, std::string> options = {{"model_type", "bpe"},
                                                                {"vocab_size", std::to_string(size)},
                                                                {"hard_vocab_limit", "false"},
                                                                {"character_coverage", "1"},
                                                                {"byte_fallback", "true"},
                                                                {"normalization_rule_name", "identity"},
                                                                {"max_sentence_length", "1073741824"},
                                                                {"num_threads", "1"},
                                                                {"minloglevel", "2"}};
  const sentencepiece::util::Status status =
      sentencepiece::SentencePieceTrainer::Train(options, &lines, &bytes);
  if (std::optional<PieceModel> model = status.ok() ? from_bytes(std::move(bytes), uses_nfc) : std::nullopt)
    return *std::move(model);
  if (std::string_view(status.message()).find("Vocabulary size is smaller") != std::string_view::npos)
    throw Error("{}: its letters and the 256 bytes need more than {} pieces; raise {}", name, size,
                option_name("pieces"));
  throw Error("{}: SentencePiece found no pieces in it ({}); put a sentence on each line", name,
              quote(status.message()));
}

int PieceModel::default_size(const Vocabulary& text) {
  constexpr int bytes_and_special_tokens = 260;
  std::set<char32_t> characters;
  for (Id id = 0; id < text.size(); ++id) {
    for (std::string_view rest = text.words()[id]; !rest.empty();
         rest.remove_prefix(first_character(rest).size))
      characters.insert(first_character(rest).valid ? first_character(rest).code : 0);
  }
  return bytes_and_special_tokens + 2 * static_cast<int>(characters.size());
}

int PieceModel::size() const { return processor_->GetPieceSize(); }

Tokens PieceModel::split(const Tokens& words) const {
  Tokens pieces;
  for (const int id : processor_->EncodeAsIds(with_spaces(words, uses_nfc_)))
    pieces.push_back(processor_->IsUnknown(id) ? unknown_word : processor_->IdToPiece(id));
  return pieces;
}

WordTable PieceModel::all_pieces() const {
  WordTable all;
  all.insert(sentence_end);
  all.insert(unknown_word);
  for (int id = 0; id < size(); ++id) {
    const std::string& piece = processor_->IdToPiece(id);
    if (!processor_->IsControl(id) && !processor_->IsUnknown(id) && piece != sentence_start &&
        piece.find('\n') == std::string::npos)
      all.insert(piece);
  }
  return all;
}

std::string PieceModel::join(const Tokens& pieces) const {
  return with_spaces(
      split_tokens(processor_->DecodePieces(std::vector<std::string>(pieces.begin(), pieces.end()))));
}

std::vector<Id> PieceModel::word_positions_of_split(const Tokens& words) const {
  return word_of_each_piece(processor_->EncodeAsImmutableProto(with_spaces(words, uses_nfc_)));
}

std::vector<Id> PieceModel::word_positions_of_join(const Tokens& pieces) const {
  return word_of_each_piece(
      processor_->DecodePiecesAsImmutableProto(std::vector<std::string>(pieces.begin(), pieces.end())));
}

double bytes_per_piece(const WordTable& pieces, std::span<const Index> counts) {
  double bytes = 1, tokens = 1;
  for (Id id = 0; id < pieces.size(); ++id) {
    const std::string_view piece = pieces[id];
    if (piece == sentence_end) continue;
    const bool is_one_byte = piece == unknown_word || (piece.size() == 6 && piece.starts_with("<0x"));
    const size_t size = piece.size() - (PieceModel::starts_word(piece) ? PieceModel::space.size() - 1 : 0);
    bytes += static_cast<double>(counts[id]) * static_cast<double>(is_one_byte ? 1 : size);
    tokens += static_cast<double>(counts[id]);
  }
  return bytes / tokens;
}

}  // namespace weft
