// Reads the texts of a training run, makes each side's vocabulary or pieces, and selects the training lines.
// Each stage is a pass over stored ids, so a corpus need not fit in memory.

#include <algorithm>
#include <variant>

#include "io/input_file.h"
#include "models/seq2seq/select_rows.h"
#include "models/seq2seq/train.h"
#include "models/seq2seq/unsplit_text.h"
#include "text/parallel_text.h"

namespace weft {
namespace {

using SideText = SentencesIn<StoredText>;

// A file as it was read: in whole words, or not yet split into pieces.
using SideInput = std::variant<SideText, UnsplitText>;

const StoredText& ids_of(const SideInput& input) {
  const auto* const unsplit = std::get_if<UnsplitText>(&input);
  return unsplit != nullptr ? unsplit->ids() : std::get<SideText>(input).text;
}

// The texts have the ids of the languages, and must outlive the result.
ParallelRows rows_of(std::span<const SideText> texts, std::span<const Language> languages) {
  return {texts.front().text.lines(), [=](const ParallelRows::Visitor& take) {
            std::vector<StoredLines> sides;
            for (size_t side = 0; side < texts.size(); ++side)
              sides.emplace_back(texts[side].text, languages[side].vocabulary.end);
            std::vector<Sequence> lines(sides.size());
            for (Index row = 0; row < texts.front().text.lines(); ++row) {
              std::ranges::transform(sides, lines.begin(), &StoredLines::next);
              take(lines);
            }
          }};
}

// The spans of sample_ranges, each of which ends as a line does.
std::vector<Id> sample_of(const StoredText& text, Index tokens) {
  std::vector<Id> sample;
  for (const TextRange range : sample_ranges(text.size(), tokens)) {
    text.visit(range, [&](std::span<const Id> ids) { sample.insert(sample.end(), ids.begin(), ids.end()); });
    if (sample.back() != end_id) sample.push_back(end_id);
  }
  return sample;
}

// Numbers the pieces by their counts in all the texts, so that every side has the same ids. The counts are
// those of one side.
ModelVocabulary shared_vocabulary(const PieceModel& pieces, std::span<const SideText> texts, size_t side) {
  const WordTable all = pieces.all_pieces();
  const auto count_in = [](const SideText& text, std::string_view piece) {
    return text.vocabulary.counts()[text.vocabulary.words().find(piece)];
  };
  std::vector<WordCount> sums(all.size());
  for (Id id = 0; id < all.size(); ++id) {
    sums[id].word = all[id];
    for (const SideText& text : texts) sums[id].count += count_in(text, all[id]);
  }
  ModelVocabulary vocabulary(Vocabulary(std::move(sums), {.min_count = 0}), {}, 0);
  for (Id id = 0; id < vocabulary.start; ++id)
    vocabulary.counts[id] = count_in(texts[side], vocabulary.words[id]);
  return vocabulary;
}

// A reference for BLEU. The text of an <unk> is lost, and must not match that of a hypothesis.
std::string reference_of(Sequence line, const WordTable& words, const std::optional<PieceModel>& pieces) {
  Tokens tokens;
  for (const Id id : line.first(line.size() - 1))
    tokens.push_back(!pieces && words[id] == unknown_word ? "\uFFFD" : words[id]);
  return pieces ? pieces->join(tokens) : join_list(tokens, " ");
}

double tokens_in(const Vocabulary& text) {
  return static_cast<double>(text.total_count() - text.counts()[end_id]);
}

bool knows_most_of(const ModelVocabulary& vocabulary, const Vocabulary& text) {
  double known = 0;
  for (Id id = end_id + 1; id < text.size(); ++id)
    known += vocabulary.words.find(text.words()[id]) != no_word ? static_cast<double>(text.counts()[id]) : 0;
  return 2 * known >= tokens_in(text);
}

class TextPreparation {
 public:
  TextPreparation(const NmtSettings& settings, const Seq2SeqModel* parent, bool resumes_older_run)
      : settings_(settings), parent_(parent), resumes_older_run_(resumes_older_run) {
    bool uses_limits = false, uses_pieces = false;
    for (size_t side = 0; side < settings.sides.size(); ++side) {
      is_inherited_.push_back(may_inherit(side));
      pieces_.push_back(given_pieces(side));
      uses_limits = uses_limits || counts_words(side) || adds_words(side);
      uses_pieces = uses_pieces || pieces_to_learn(side) > 0 || (is_inherited_[side] && pieces_[side]);
    }
    if (settings.has_chosen_limits && !uses_limits)
      throw UsageError(
          "{} and {} are for a side that makes a vocabulary of whole words, and none does; leave them out",
          option_name("min-count"), option_name("max-vocab"));
    if (settings.pieces > 0 && !uses_pieces)
      throw UsageError("every side has its words or pieces from a file already; leave out {}",
                       option_name("pieces"));
  }

  PreparedTexts run(Checkpoint& checkpoint) {
    // Which counts are pruned depends on the memory, so a resumed run keeps its first.
    const Index first_memory = choose_window_memory(0, memory_, checkpoint);
    if (first_memory > 0) memory_ = first_memory;
    std::vector<SideInput> inputs = read_all(&SideFiles::text), validation_inputs;
    if (!settings_.sides.back().validation.empty()) validation_inputs = read_all(&SideFiles::validation);
    choose_memory(inputs, checkpoint);
    Names references = validation_inputs.empty() ? Names() : references_in(validation_inputs.back());

    if (settings_.shares_pieces) {
      std::vector<const UnsplitText*> all;
      for (const SideInput& input : inputs) all.push_back(&std::get<UnsplitText>(input));
      std::ranges::fill(pieces_, learn_pieces(all, settings_.pieces, "the text"));
    }
    std::vector<SideText> training, validation;
    for (size_t side = 0; side < inputs.size(); ++side)
      training.push_back(choose_tokens(std::move(inputs[side]), side));
    for (size_t side = 0; side < validation_inputs.size(); ++side)
      validation.push_back(tokens_of(std::move(validation_inputs[side]), side));
    std::vector<Language> languages;
    std::vector<bool> continues_parent;
    std::vector<Index> tokens;
    for (size_t side = 0; side < training.size(); ++side) {
      const Language& language = languages.emplace_back(language_of(training, side));
      continues_parent.push_back(is_inherited_[side] && knows_most_of(parent_->languages[side].vocabulary,
                                                                      training[side].vocabulary));
      tokens.push_back(training[side].text.size());
      give_ids(training[side], language, settings_.sides[side].text);
      if (!validation.empty()) give_ids(validation[side], language, settings_.sides[side].validation);
    }

    ParallelText held_out;
    if (!validation.empty())
      rows_of(validation, languages).visit([&](ParallelRow row) { held_out.add(row); });
    const ParallelRows rows = choose_rows(rows_of(training, languages), languages, held_out);
    if (tokens.size() == 1)
      tokens.front() += std::max<Index>(0, rows.count - training.front().text.lines());  // cuts
    for (Index row = std::ssize(references); needs_references() && row < held_out.rows(); ++row)
      references.push_back(
          reference_of(held_out.target(row), languages.back().vocabulary.words, pieces_.back()));
    ParallelCorpus corpus(rows, tokens, window_memory_, settings_.counting.temp_dir);
    return {std::move(languages),
            {std::move(corpus), std::move(held_out), std::move(references)},
            std::move(continues_parent)};
  }

 private:
  bool is_target(size_t side) const { return side + 1 == settings_.sides.size(); }

  // --pieces replaces the pieces of the sources, or of a language model. A translation model's target is what
  // a transfer to another source language is meant to keep.
  bool may_inherit(size_t side) const {
    const SideFiles& files = settings_.sides[side];
    if (parent_ == nullptr || !files.pieces.empty() || !files.vocabulary.empty()) return false;
    if (!is_target(side)) return settings_.pieces == 0 && !resumes_older_run_;
    return settings_.pieces == 0 || side > 0;
  }

  bool has_pieces(size_t side) const { return pieces_[side] || pieces_to_learn(side) > 0; }
  bool counts_words(size_t side) const { return !is_inherited_[side] && !has_pieces(side); }

  // So that a Transformer can have one embedding. One SentencePiece file for all sides asks for that too.
  bool shares_ids() const {
    return settings_.shares_pieces ||
           (settings_.shape.is_transformer() && parent_ == nullptr && pieces_.size() > 1 && pieces_.front() &&
            std::ranges::count(pieces_, pieces_.front()) == std::ssize(pieces_));
  }

  // A word that joined a frozen output layer could never be learnt.
  bool adds_words(size_t side) const {
    return is_inherited_[side] && !pieces_[side] && !(is_target(side) && has_frozen_output());
  }

  bool has_frozen_output() const {
    return std::ranges::any_of(settings_.training.optimizer.frozen, [&](const std::string& part) {
      return part == "output" || (part == "target-vectors" && settings_.shape.tie);
    });
  }

  std::optional<PieceModel> given_pieces(size_t side) const {
    if (is_inherited_[side]) return parent_->languages[side].pieces;
    const std::string& path = settings_.sides[side].pieces;
    return path.empty() ? std::nullopt : std::optional(PieceModel::read(path));
  }

  int pieces_to_learn(size_t side) const {
    if (is_inherited_[side] || pieces_[side] || !settings_.sides[side].vocabulary.empty()) return 0;
    if (settings_.pieces > 0 || parent_ == nullptr) return settings_.pieces;
    const std::optional<PieceModel>& theirs = parent_->languages[side].pieces;  // only in an older run
    return theirs ? theirs->size() : 0;
  }

  // A held text is in memory twice while its rows are chosen, so each side may keep its share of a half.
  Index memory_of_side() const { return memory_ / (2 * std::ssize(settings_.sides)); }

  void choose_memory(std::span<SideInput> inputs, Checkpoint& checkpoint) {
    Index tokens = 0;
    for (const SideInput& input : inputs) tokens += ids_of(input).size();
    window_memory_ = choose_window_memory(2 * tokens, memory_, checkpoint);
    if (window_memory_ == 0) return;
    for (SideInput& input : inputs) {
      auto* const unsplit = std::get_if<UnsplitText>(&input);
      unsplit != nullptr ? unsplit->spill() : std::get<SideText>(input).text.spill();
    }
  }

  // Of a corpus that is not held whole, pieces and classes are learnt from a sample, at 32 bytes a token.
  Index sample_tokens() const {
    return window_memory_ > 0 ? std::clamp<Index>(window_memory_ / 32, 1 << 18, 1 << 26) : unlimited_memory;
  }

  PieceModel learn_pieces(const std::vector<const UnsplitText*>& texts, int size,
                          const std::string& name) const {
    return PieceModel::train(UnsplitText::sample(texts, sample_tokens()), size, !resumes_older_run_, name);
  }

  SideText split(const UnsplitText& words, const PieceModel& pieces) const {
    return words.split(pieces, {window_memory_ > 0 ? 0 : unlimited_memory, settings_.counting.temp_dir});
  }

  SideText tokens_of(SideInput input, size_t side) const {
    return pieces_[side] ? split(std::get<UnsplitText>(input), *pieces_[side])
                         : std::get<SideText>(std::move(input));
  }

  // Learns the side's pieces or checks those of the parent, and turns the text into its tokens.
  SideText choose_tokens(SideInput input, size_t side) {
    if (!has_pieces(side)) return std::get<SideText>(std::move(input));
    const UnsplitText& words = std::get<UnsplitText>(input);
    const std::string name = input_name(settings_.sides[side].text);
    if (pieces_to_learn(side) > 0) pieces_[side] = learn_pieces({&words}, pieces_to_learn(side), name);
    SideText text = split(words, *pieces_[side]);
    if (!is_inherited_[side] || resumes_older_run_) return text;

    // New pieces would overfit a small text. So they are not tried on one that the parent's pieces split
    // about as well as they split its own.
    constexpr double about_as_long = 0.85;
    const ModelVocabulary& theirs = parent_->languages[side].vocabulary;
    if (bytes_per_piece(text.vocabulary.words(), text.vocabulary.counts()) >=
        about_as_long * bytes_per_piece(theirs.words, theirs.counts))
      return text;
    const Sentences sample = UnsplitText::sample({&words}, sample_tokens());
    const int size = settings_.pieces > 0
                         ? settings_.pieces
                         : std::max(pieces_[side]->size(), PieceModel::default_size(sample.vocabulary));
    PieceModel fresh = PieceModel::train(sample, size, /*uses_nfc=*/true, name);
    SideText resplit = split(words, fresh);
    const double old_count = tokens_in(text.vocabulary), new_count = tokens_in(resplit.vocabulary);
    if (old_count <= 2 * new_count) return text;
    const auto word_count = static_cast<double>(words.ids().size() - words.ids().lines());
    if (settings_.pieces == 0)
      throw Error(
          "{}: the parent's pieces do not suit it: a word needs {:.1f} of them, but {:.1f} new ones; add {} "
          "to learn those",
          name, old_count / word_count, new_count / word_count, option_name("pieces", std::to_string(size)));
    note("{}: the parent's pieces do not suit it, so it gets new ones", name);
    is_inherited_[side] = false;
    pieces_[side] = std::move(fresh);
    return resplit;
  }

  // Long lines are dealt with first, so that none is held out. Some are if there is no validation text.
  ParallelRows choose_rows(ParallelRows rows, const std::vector<Language>& languages,
                           ParallelText& validation) const {
    const bool is_stream = settings_.stream_steps > 0, is_older = resumes_older_run_,
               has_sources = languages.size() > 1;
    if (!is_stream && !is_older) {
      if (!has_sources) cut_long_lines(rows, languages.back(), settings_.max_length);
      if (has_sources) drop_long_rows(rows, languages, settings_.max_length, /*may_lose_much=*/false);
    }
    if (validation.sides.empty())
      validation =
          hold_out_rows(rows, StepState{.seed = settings_.training.seed}.key(StepState::hold_out, 0));
    if (is_stream) return rows;
    if (is_older) drop_long_rows(rows, languages, settings_.max_length, /*may_lose_much=*/true);
    drop_empty_rows(rows, has_sources);
    return rows;
  }

  bool needs_references() const { return settings_.sides.size() > 1; }

  Names references_in(const SideInput& input) const {
    Names references;
    if (!needs_references()) return references;
    if (const auto* const unsplit = std::get_if<UnsplitText>(&input)) {
      Sentences all = UnsplitText::sample({unsplit}, unlimited_memory);
      const Sequences lines(std::move(all.text.ids), end_id);
      for (Index line = 0; line < lines.size(); ++line)
        references.push_back(reference_of(lines[line], all.vocabulary.words(), std::nullopt));
      return references;
    }
    const SideText& words = std::get<SideText>(input);
    StoredLines lines(words.text, end_id);
    for (Sequence line; !(line = lines.next()).empty();)
      references.push_back(reference_of(line, words.vocabulary.words(), std::nullopt));
    return references;
  }

  // Only where a text makes a vocabulary of words do the limits apply. Otherwise every word is kept for now.
  SideInput read(std::string SideFiles::*which, size_t side) const {
    CorpusSource source = settings_.counting;
    source.memory = memory_;
    source.paths = {settings_.sides[side].*which};
    source.format = parallel_formats(settings_.text_fields, settings_.sides.size())[side];
    if (has_pieces(side)) return UnsplitText(source, memory_of_side());
    if (which == &SideFiles::text && counts_words(side)) {
      source.vocabulary_path = settings_.sides[side].vocabulary;
    } else {
      source.limits = {.min_count = 0};
    }
    return which == &SideFiles::text ? store_sentences(source, memory_of_side())
                                     : store_sentences_exactly(source, unlimited_memory, memory_of_side());
  }

  std::vector<SideInput> read_all(std::string SideFiles::*which) const {
    std::vector<SideInput> inputs;
    inputs.reserve(settings_.sides.size());
    std::vector<FileLength> lengths;
    for (size_t side = 0; side < settings_.sides.size(); ++side) {
      inputs.push_back(read(which, side));
      lengths.push_back({input_name(settings_.sides[side].*which), ids_of(inputs.back()).lines()});
    }
    if (std::ranges::count(lengths, lengths.front().lines, &FileLength::lines) < std::ssize(lengths))
      throw unequal_lengths(lengths);
    return inputs;
  }

  Language language_of(std::span<const SideText> texts, size_t side) const {
    const SideText& text = texts[side];
    if (is_inherited_[side]) return inherited_language(text.vocabulary, side);
    if (parent_ != nullptr && is_target(side) && has_frozen_output() && settings_.sides[side].vectors.empty())
      throw UsageError(
          "the target gets other pieces than the parent's, which a frozen output layer cannot learn; take "
          "output and target-vectors out of {}",
          option_name("freeze"));
    const bool has_classes = is_target(side) && settings_.shape.output == OutputKind::classes;
    if (shares_ids() && !has_classes) return {shared_vocabulary(*pieces_[side], texts, side), pieces_[side]};
    const std::vector<Id> classes =
        has_classes ? settings_.classes.find(text.vocabulary, sample_of(text.text, sample_tokens()))
                    : std::vector<Id>();
    return {ModelVocabulary(text.vocabulary, classes, text.oov_types), pieces_[side]};
  }

  Language inherited_language(const Vocabulary& text, size_t side) const {
    Language language = parent_->languages[side];
    if (resumes_older_run_) return language;
    const Id before = language.vocabulary.words.size();
    language.extend(text, adds_words(side) ? settings_.counting.limits : VocabularyLimits{.max_words = 0});
    if (const Id added = language.vocabulary.words.size() - before; added > 0)
      note("{}: {} of its words join the parent's {}", input_name(settings_.sides[side].text),
           show_count(added), show_count(before - 1));
    return language;
  }

  // A text in the wrong language would show a fine perplexity, since <unk> is easy to predict.
  static void give_ids(SideText& text, const Language& language, const std::string& path) {
    remap_ids(text.text, text.vocabulary.words(), language.vocabulary.words);
    const Index words = text.text.size() - text.text.lines();
    Index unknown = 0;
    for (Id id = end_id + 1; id < text.vocabulary.size(); ++id) {
      if (language.vocabulary.id_of(text.vocabulary.words()[id]) == language.vocabulary.unknown)
        unknown += text.vocabulary.counts()[id];
    }
    if (2 * unknown > words)
      warn("{}: {}% of its words are outside the vocabulary; check its language and tokens", input_name(path),
           100 * unknown / words);
  }

  const NmtSettings& settings_;
  const Seq2SeqModel* parent_;
  bool resumes_older_run_;
  std::vector<bool> is_inherited_;  // whether a side has the parent's words or pieces
  std::vector<std::optional<PieceModel>> pieces_;
  Index memory_ = settings_.counting.memory;
  Index window_memory_ = 0;  // 0 if the corpus is held whole
};

}  // namespace

PreparedTexts prepare_texts(const NmtSettings& settings, const Seq2SeqModel* parent, bool resumes_older_run,
                            Checkpoint& checkpoint) {
  return TextPreparation(settings, parent, resumes_older_run).run(checkpoint);
}

}  // namespace weft
