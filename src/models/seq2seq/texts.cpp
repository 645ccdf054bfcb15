// Reads the texts of a training run, makes each side's vocabulary or pieces, and selects the training lines.
// Each stage is a pass over stored ids, so a corpus need not fit in memory.

#include <algorithm>
#include <array>
#include <map>

#include "io/input_file.h"
#include "models/seq2seq/train.h"
#include "text/parallel_text.h"

namespace weft {
namespace {

using SideText = SentencesIn<StoredText>;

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

// The `count` rows for which keeps(number, row) holds.
template <class Predicate>
ParallelRows only(const ParallelRows& rows, Index count, const Predicate& keeps) {
  return {count, [=](const ParallelRows::Visitor& take) {
            Index number = 0;
            rows.visit([&](ParallelRow row) {
              if (keeps(number++, row)) take(row);
            });
          }};
}

ParallelText hold_out_rows(ParallelRows& rows, std::uint64_t key) {
  const HoldOut choice(rows.count, key, option_name("valid-target"));
  ParallelText validation;
  Index row_number = 0;
  rows.visit([&](ParallelRow row) {
    if (choice.takes(row_number++)) validation.add(row);
  });
  rows = only(rows, rows.count - validation.rows(),
              [choice](Index number, ParallelRow) { return !choice.takes(number); });
  note("no {} was given, so {} lines are held out for validation", option_name("valid-target"),
       show_count(validation.rows()));
  return validation;
}

void drop_empty_rows(ParallelRows& rows, bool has_sources) {
  const auto keeps = [has_sources](Index, ParallelRow row) {
    const auto has_tokens = [](Sequence line) { return line.size() > 1; };
    return has_tokens(row.back()) && (!has_sources || std::any_of(row.begin(), row.end() - 1, has_tokens));
  };
  Index kept = 0;
  rows.visit([&](ParallelRow row) { kept += keeps(0, row) ? 1 : 0; });
  if (kept == rows.count) return;
  const char* const what = has_sources ? "an empty target or no source" : "no tokens";
  if (kept == 0) throw Error("no line is left to train on: all have {}; put a sentence on each line", what);
  note("skipping {} of {} lines, which have {}", show_count(rows.count - kept), show_count(rows.count), what);
  rows = only(rows, kept, keeps);
}

// Without EOS.
Index longest_of(ParallelRow row) {
  return std::ssize(*std::ranges::max_element(row, {}, &Sequence::size)) - 1;
}

// What is lost is counted in words, since one token of junk can make thousands of pieces.
void drop_long_rows(ParallelRows& rows, const std::vector<Language>& languages, Index max_length,
                    bool may_lose_much) {
  std::map<Index, Index> words_by_length;
  Index kept = 0, all = 0, lost = 0;
  rows.visit([&](ParallelRow row) {
    Index words = 0;
    for (size_t side = 0; side < languages.size(); ++side) {
      const Sequence line = row[side].first(row[side].size() - 1);
      const auto starts_word = [&](Id id) {
        return !languages[side].pieces || PieceModel::starts_word(languages[side].vocabulary.words[id]);
      };
      if (!line.empty()) words += 1 + std::count_if(line.begin() + 1, line.end(), starts_word);
    }
    all += words;
    if (longest_of(row) <= max_length) {
      ++kept;
    } else {
      words_by_length[longest_of(row)] += words;
      lost += words;
    }
  });
  if (lost == 0) return;
  const std::string loss =
      fmt::format("{} of {} lines, with {:.1f}% of the words", show_count(rows.count - kept),
                  show_count(rows.count), 100.0 * static_cast<double>(lost) / static_cast<double>(all));
  Index enough = max_length;
  for (auto next = words_by_length.begin(); 10 * lost > all; lost -= next++->second) enough = next->first;
  if (enough > max_length && (!may_lose_much || kept == 0))
    throw Error("{}, are longer than {} tokens; put one sentence on each line, or raise {} to {}", loss,
                show_count(max_length), option_name("max-length"), enough);
  note("skipping {}, which are longer than {} tokens", loss, show_count(max_length));
  rows = only(rows, kept, [max_length](Index, ParallelRow row) { return longest_of(row) <= max_length; });
}

// Each part ends with the last sentence that fits, or else with the last word, or else the last piece.
void cut_line(Sequence rest, const Language& language, size_t max_length, const ParallelRows::Visitor& take) {
  const WordTable& words = language.vocabulary.words;
  const auto size_of_part = [&] {
    size_t whole_words = 0;
    for (size_t size = max_length; size > 0; --size) {
      if (language.pieces && !PieceModel::starts_word(words[rest[size]])) continue;
      const std::string_view last = words[rest[size - 1]];
      if (last.ends_with('.') || last.ends_with('?') || last.ends_with('!')) return size;
      whole_words = std::max(whole_words, size);
    }
    return whole_words > 0 ? whole_words : max_length;
  };
  while (rest.size() > max_length + 1) {
    const Sequence first = rest.first(size_of_part());
    std::vector<Id> part(first.begin(), first.end());
    part.push_back(language.vocabulary.end);
    take(std::array{Sequence(part)});
    rest = rest.subspan(first.size());
  }
  take({&rest, 1});
}

// For a language model. The language must outlive the rows.
void cut_long_lines(ParallelRows& rows, const Language& language, Index max_length) {
  Index long_lines = 0, parts = 0;
  rows.visit([&](ParallelRow row) {
    long_lines += longest_of(row) > max_length ? 1 : 0;
    cut_line(row.back(), language, max_length, [&](ParallelRow) { ++parts; });
  });
  if (long_lines == 0) return;
  note("cutting {} of {} lines, which are longer than {} tokens", show_count(long_lines),
       show_count(rows.count), max_length);
  rows = {parts, [whole = rows, &language, max_length](const ParallelRows::Visitor& take) {
            whole.visit([&](ParallelRow row) { cut_line(row.back(), language, max_length, take); });
          }};
}

// About so many tokens of a text, in evenly spaced spans that end as lines do. All of it, if it has no more.
std::vector<Id> sample_of(const StoredText& text, Index tokens) {
  constexpr Index usual_span = 512;
  const Index size = text.size() <= tokens ? text.size() : usual_span,
              spans = divide_up(std::min(tokens, text.size()), size);
  std::vector<Id> sample;
  for (Index i = 0; i < spans; ++i) {
    text.visit({i * (text.size() / spans), std::min(size, text.size() / spans)},
               [&](std::span<const Id> ids) { sample.insert(sample.end(), ids.begin(), ids.end()); });
    if (sample.back() != end_id) sample.push_back(end_id);
  }
  return sample;
}

// Such a sample of each text, one after another, with a vocabulary that has no counts.
Sentences joint_sample(std::span<const SideText> texts, Index tokens) {
  WordTable words;
  words.insert(sentence_end);
  std::vector<Id> ids;
  for (const SideText& text : texts) {
    for (const Id id : sample_of(text.text, tokens / std::ssize(texts)))
      ids.push_back(words.insert(text.vocabulary.words()[id]).first);
  }
  std::vector<WordCount> listed(words.size());
  for (Id id = 0; id < words.size(); ++id) listed[id] = {words[id], 0};
  return {Vocabulary(std::move(listed), {.min_count = 0}), 0, {std::move(ids), {}}};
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
    std::vector<SideText> training = read_all(&SideFiles::text), validation;
    if (!settings_.sides.back().validation.empty()) validation = read_all(&SideFiles::validation);
    choose_memory(training, checkpoint);
    Names references = validation.empty() ? Names() : references_in(validation.back());

    if (settings_.shares_pieces)
      std::ranges::fill(pieces_, learn_pieces(training, settings_.pieces, "the text"));
    for (size_t side = 0; side < training.size(); ++side) choose_pieces(training[side], side);
    std::vector<Language> languages;
    std::vector<bool> continues_parent;
    std::vector<Index> tokens;
    for (size_t side = 0; side < training.size(); ++side) {
      const Language& language = languages.emplace_back(language_of(training, side));
      continues_parent.push_back(is_inherited_[side] && knows_most_of(parent_->languages[side].vocabulary,
                                                                      training[side].vocabulary));
      tokens.push_back(training[side].text.size());
      give_ids(training[side], language, settings_.sides[side].text);
      if (validation.empty()) continue;
      if (pieces_[side]) validation[side] = split(validation[side], *pieces_[side]);
      give_ids(validation[side], language, settings_.sides[side].validation);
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

  bool counts_words(size_t side) const {
    return !is_inherited_[side] && !pieces_[side] && pieces_to_learn(side) == 0;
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
  Index memory_of_side() const { return settings_.counting.memory / (2 * std::ssize(settings_.sides)); }

  void choose_memory(std::span<SideText> texts, Checkpoint& checkpoint) {
    Index tokens = 0;
    for (const SideText& text : texts) tokens += text.text.size();
    window_memory_ = choose_window_memory(2 * tokens, settings_.counting.memory, checkpoint);
    for (SideText& text : texts) {
      if (window_memory_ > 0) text.text.spill();
    }
  }

  // Of a corpus that is not held whole, pieces and classes are learnt from a sample, at 32 bytes a token.
  Index sample_tokens() const {
    return window_memory_ > 0 ? std::clamp<Index>(window_memory_ / 32, 1 << 18, 1 << 26) : unlimited_memory;
  }

  PieceModel learn_pieces(std::span<const SideText> texts, int size, const std::string& name) const {
    return PieceModel::train(joint_sample(texts, sample_tokens()), size, !resumes_older_run_, name);
  }

  SideText split(const SideText& words, const PieceModel& pieces) const {
    return pieces.split(words, {window_memory_ > 0 ? 0 : unlimited_memory, settings_.counting.temp_dir});
  }

  // Learns the side's pieces or checks those of the parent, and turns the text into its tokens.
  void choose_pieces(SideText& text, size_t side) {
    const std::string name = input_name(settings_.sides[side].text);
    if (pieces_to_learn(side) > 0) pieces_[side] = learn_pieces({&text, 1}, pieces_to_learn(side), name);
    if (!pieces_[side]) return;
    const SideText words = std::exchange(text, split(text, *pieces_[side]));
    if (!is_inherited_[side] || resumes_older_run_) return;

    // New pieces would overfit a small text. So they are not tried on one that the parent's pieces split
    // about as well as they split its own.
    constexpr double about_as_long = 0.85;
    const ModelVocabulary& theirs = parent_->languages[side].vocabulary;
    if (bytes_per_piece(text.vocabulary.words(), text.vocabulary.counts()) >=
        about_as_long * bytes_per_piece(theirs.words, theirs.counts))
      return;
    const int size = settings_.pieces > 0
                         ? settings_.pieces
                         : std::max(pieces_[side]->size(), PieceModel::default_size(words.vocabulary));
    PieceModel fresh = learn_pieces({&words, 1}, size, name);
    SideText resplit = split(words, fresh);
    const double old_count = tokens_in(text.vocabulary), new_count = tokens_in(resplit.vocabulary);
    if (old_count <= 2 * new_count) return;
    if (settings_.pieces == 0)
      throw Error(
          "{}: the parent's pieces do not suit it: a word needs {:.1f} of them, but {:.1f} new ones; add {} "
          "to learn those",
          name, old_count / tokens_in(words.vocabulary), new_count / tokens_in(words.vocabulary),
          option_name("pieces", std::to_string(size)));
    note("{}: the parent's pieces do not suit it, so it gets new ones", name);
    is_inherited_[side] = false;
    pieces_[side] = std::move(fresh);
    text = std::move(resplit);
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

  Names references_in(const SideText& words) const {
    Names references;
    StoredLines lines(words.text, end_id);
    for (Sequence line; needs_references() && !(line = lines.next()).empty();)
      references.push_back(reference_of(line, words.vocabulary.words(), std::nullopt));
    return references;
  }

  // Only where a text makes a vocabulary of words do the limits apply. Otherwise every word is kept for now.
  std::vector<SideText> read_all(std::string SideFiles::*which) const {
    std::vector<SideText> texts;
    std::vector<FileLength> lengths;
    for (size_t side = 0; side < settings_.sides.size(); ++side) {
      CorpusSource source = settings_.counting;
      source.paths = {settings_.sides[side].*which};
      source.format = parallel_formats(settings_.text_fields, settings_.sides.size())[side];
      if (which == &SideFiles::text && counts_words(side)) {
        source.vocabulary_path = settings_.sides[side].vocabulary;
      } else {
        source.limits = {.min_count = 0};
      }
      texts.push_back(store_sentences_exactly(source, source.memory, memory_of_side()));
      lengths.push_back({input_name(source.paths.front()), texts.back().vocabulary.counts()[end_id]});
    }
    if (std::ranges::count(lengths, lengths.front().lines, &FileLength::lines) < std::ssize(lengths))
      throw unequal_lengths(lengths);
    return texts;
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
    if (settings_.shares_pieces && !has_classes)
      return {shared_vocabulary(*pieces_[side], texts, side), pieces_[side]};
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
  Index window_memory_ = 0;  // 0 if the corpus is held whole
};

}  // namespace

PreparedTexts prepare_texts(const NmtSettings& settings, const Seq2SeqModel* parent, bool resumes_older_run,
                            Checkpoint& checkpoint) {
  return TextPreparation(settings, parent, resumes_older_run).run(checkpoint);
}

}  // namespace weft
