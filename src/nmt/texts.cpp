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
    for (size_t side = 0; side < job.sides.size(); ++side) pieces_.push_back(given_pieces(side));
  }

  ReadTexts run() {
    std::vector<Sentences> training = read_all(&SideFiles::text), validation;
    if (!job_.sides.back().validation.empty()) validation = read_all(&SideFiles::validation);

    ReadTexts result;
    for (size_t side = 0; side < training.size(); ++side) {
      if (!pieces_[side] && pieces_to_find(side) > 0)
        pieces_[side] =
            PieceModel::train(training[side], pieces_to_find(side), input_name(job_.sides[side].text));
      const Sentences text = in_units(std::move(training[side]), side);
      const Language& language = result.languages.emplace_back(language_of(text, side));
      result.texts.training.sides.push_back(in_ids(text, language));
      if (!validation.empty())
        result.texts.validation.sides.push_back(
            in_ids(in_units(std::move(validation[side]), side), language));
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

  std::optional<PieceModel> given_pieces(size_t side) const {
    if (is_inherited(side)) return parent_->target().pieces;
    const std::string& path = job_.sides[side].pieces;
    return path.empty() ? std::nullopt : std::optional(PieceModel::read(path));
  }

  // A new source is cut as finely as the parent's was.
  int pieces_to_find(size_t side) const {
    if (is_inherited(side)) return 0;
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
      if (which == &SideFiles::text && !is_inherited(side) && !pieces_[side] && pieces_to_find(side) == 0) {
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

  static NumberedLines in_ids(const Sentences& text, const Language& language) {
    std::vector<Id> ids = text.text.ids;
    renumber_words(ids, text.vocabulary.words(), language.lexicon.words);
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
