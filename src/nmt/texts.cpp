// Reads the texts of a training run.
#include "nmt/texts.h"

#include <algorithm>

#include "base/input_file.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "nmt/rows.h"
#include "text/parallel_reader.h"

namespace weft {
namespace {

class TextPreparation {
 public:
  TextPreparation(const TranslationJob& job, const TranslationModel* parent) : job_(job), parent_(parent) {
    bool counts_any = false, cuts_any = false;
    for (size_t side = 0; side < job.sides.size(); ++side) {
      pieces_.push_back(given_pieces(side));
      counts_any = counts_any || counts_words(side);
      cuts_any = cuts_any || pieces_to_find(side) > 0;
    }
    if (job.has_chosen_limits && !counts_any)
      throw UsageError(
          "--min-count and --max-vocab are for a side that makes a vocabulary of whole words, and none does; "
          "leave them out");
    if (job.pieces > 0 && !cuts_any)
      throw UsageError("every side has its words or pieces from a file already; leave out --pieces");
  }

  ReadTexts run() {
    std::vector<Sentences> training = read_all(&SideFiles::text), validation;
    if (!job_.sides.back().validation.empty()) validation = read_all(&SideFiles::validation);

    ReadTexts result;
    for (size_t side = 0; side < training.size(); ++side) {
      if (pieces_to_find(side) > 0)
        pieces_[side] =
            PieceModel::train(training[side], pieces_to_find(side), input_name(job_.sides[side].text));
      const Sentences text = in_units(std::move(training[side]), side);
      const Language& language = result.languages.emplace_back(language_of(text, side));
      result.texts.training.sides.push_back(in_ids(text, language, job_.sides[side].text));
      if (!validation.empty())
        result.texts.validation.sides.push_back(
            in_ids(in_units(std::move(validation[side]), side), language, job_.sides[side].validation));
    }
    if (validation.empty()) {
      result.texts.validation = hold_out_rows(
          result.texts.training, StepState{.seed = job_.training.seed}.key(StepState::hold_out, 0));
      note("no --valid-target was given, so {} lines are held out for validation",
           show_count(result.texts.validation.rows()));
    }
    if (job_.stream_steps == 0) drop_useless_rows(result.texts.training, job_.max_length);
    return result;
  }

 private:
  bool is_target(size_t side) const { return side + 1 == job_.sides.size(); }
  bool is_inherited(size_t side) const { return parent_ != nullptr && is_target(side); }

  bool counts_words(size_t side) const {
    return !is_inherited(side) && !pieces_[side] && pieces_to_find(side) == 0;
  }

  std::optional<PieceModel> given_pieces(size_t side) const {
    if (is_inherited(side)) return parent_->target().pieces;
    const std::string& path = job_.sides[side].pieces;
    return path.empty() ? std::nullopt : std::optional(PieceModel::read(path));
  }

  // A new source is cut as finely as the parent's was.
  int pieces_to_find(size_t side) const {
    if (is_inherited(side) || pieces_[side] || !job_.sides[side].vocabulary.empty()) return 0;
    if (job_.pieces > 0 || parent_ == nullptr) return job_.pieces;
    const std::optional<PieceModel>& theirs = parent_->languages[side].pieces;
    return theirs ? theirs->size() : 0;
  }

  // Only where a text makes a vocabulary of words do the limits apply. Otherwise every word is kept for now.
  std::vector<Sentences> read_all(std::string SideFiles::*which) const {
    std::vector<Sentences> texts;
    std::vector<FileLength> lengths;
    for (size_t side = 0; side < job_.sides.size(); ++side) {
      CorpusSource source = job_.counting;
      source.paths = {job_.sides[side].*which};
      if (which == &SideFiles::text && counts_words(side)) {
        source.vocabulary_path = job_.sides[side].vocabulary;
      } else {
        source.limits = {.min_count = 0};
      }
      texts.push_back(read_sentences(source));
      lengths.push_back({input_name(source.paths.front()), texts.back().vocabulary.counts()[end_id]});
    }
    if (std::ranges::count(lengths, lengths.front().lines, &FileLength::lines) < std::ssize(lengths))
      throw unequal_lengths(lengths);
    return texts;
  }

  Sentences in_units(Sentences text, size_t side) const {
    return pieces_[side] ? pieces_[side]->cut(text) : std::move(text);
  }

  Language language_of(const Sentences& text, size_t side) const {
    if (is_inherited(side)) return parent_->target();
    const bool has_classes = is_target(side) && job_.shape.output == OutputKind::classes;
    const std::vector<Id> classes =
        has_classes ? job_.classes.find(text.vocabulary, text.text.ids) : std::vector<Id>();
    return {Lexicon(text.vocabulary, classes, text.folded_words), pieces_[side]};
  }

  // A text in the wrong language would show a fine perplexity, since <unk> is easy to predict.
  static NumberedLines in_ids(const Sentences& text, const Language& language, const std::string& path) {
    std::vector<Id> ids = text.text.ids;
    translate_ids(ids, text.vocabulary.words(), language.lexicon.words);
    const Index words = std::ssize(ids) - std::ranges::count(ids, language.lexicon.end);
    if (const Index unknown = std::ranges::count(ids, language.lexicon.unknown); 2 * unknown > words)
      warn("{}: {}% of its words are outside the vocabulary; check its language and tokens", input_name(path),
           100 * unknown / words);
    return {std::move(ids), language.lexicon.end};
  }

  const TranslationJob& job_;
  const TranslationModel* parent_;
  std::vector<std::optional<PieceModel>> pieces_;
};

}  // namespace

ReadTexts read_texts(const TranslationJob& job, const TranslationModel* parent) {
  return TextPreparation(job, parent).run();
}

}  // namespace weft
