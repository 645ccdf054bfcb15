// Turns the lines to be translated into segments and ids.
#include "models/seq2seq/segments.h"

#include <unicode/brkiter.h>
#include <unicode/uchar.h>

#include <algorithm>

#include "base/threads.h"
#include "base/unicode.h"

namespace weft {
namespace {

bool has_only(std::string_view word, std::string_view bytes) {
  return word.find_first_not_of(bytes) == std::string_view::npos;
}

// Such as "Dr.", "J." or the German ordinal "3.", after which ICU sees an end.
bool is_abbreviation(std::string_view word) {
  const bool starts_like_one = (word[0] >= 'A' && word[0] <= 'Z') || (word[0] >= '0' && word[0] <= '9');
  return starts_like_one && word.size() <= 3 && word.ends_with('.');
}

bool is_quote(std::string_view word) { return word == "\"" || word == "&quot;"; }

// One short word at most, punctuation aside.
bool is_fragment(const WordSpan& sentence) {
  constexpr size_t longest_short_word = 8, most_tokens = 4;
  if (sentence.words.size() > most_tokens) return false;
  Index words = 0;
  for (const std::string_view word : sentence.words) {
    if (word.size() > longest_short_word || (!has_only(word, ".?!\"()") && ++words > 1)) return false;
  }
  return true;
}

void append_span(WordSpan& first, const WordSpan& second) {
  const bool shares_word = second.first < first.first + std::ssize(first.words);
  if (shares_word) first.words.back() = {first.words.back().begin(), second.words.front().end()};
  first.words.insert(first.words.end(), second.words.begin() + (shares_word ? 1 : 0), second.words.end());
}

std::vector<WordSpan> without_fragments(std::vector<WordSpan> sentences) {
  std::vector<WordSpan> joined;
  for (WordSpan& each : sentences) {
    if (!joined.empty() &&
        (is_fragment(joined.back()) || (&each == &sentences.back() && is_fragment(each)))) {
      append_span(joined.back(), each);
    } else {
      joined.push_back(std::move(each));
    }
  }
  return joined;
}

// The byte offsets at which sentences end, with the white space after them. The last is the text's size.
std::vector<size_t> icu_sentence_ends(const std::string& text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUTextPointer utf8(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  const std::unique_ptr<icu::BreakIterator> breaks(
      icu::BreakIterator::createSentenceInstance(icu::Locale::getRoot(), status));
  if (U_SUCCESS(status)) breaks->setText(utf8.getAlias(), status);
  if (U_FAILURE(status)) throw Error("ICU finds no sentences ({}); check its data", u_errorName(status));
  std::vector<size_t> ends;
  for (int end = breaks->next(); end != icu::BreakIterator::DONE; end = breaks->next()) ends.push_back(end);
  return ends;
}

// A test that costs far less than ICU's rules: whether a mark that can end a sentence has text after it.
bool may_have_sentences(const Tokens& words) {
  for (const std::string_view& word : words) {
    for (size_t at = 0, size = 0; at < word.size(); at += size) {
      const bool is_ascii = U8_IS_SINGLE(word[at]);
      const Character next =
          is_ascii ? Character{static_cast<char32_t>(word[at]), 1, true} : first_character(word.substr(at));
      size = next.size;
      const bool is_end = is_ascii ? next.code == '.' || next.code == '?' || next.code == '!'
                                   : u_hasBinaryProperty(static_cast<UChar32>(next.code), UCHAR_S_TERM) != 0;
      if (is_end && (&word != &words.back() || at + size < word.size())) return true;
    }
  }
  return false;
}

// How many words go to the first half: those up to the end of a clause near the middle, if there is one.
size_t middle_of(const Tokens& words) {
  const size_t half = words.size() / 2;
  for (size_t distance = 0; distance <= half / 2; ++distance) {
    for (const size_t count : {half - distance, half + distance}) {
      if (has_only(words[count - 1].substr(words[count - 1].size() - 1), ",;:")) return count;
    }
  }
  return half;
}

// The same in bytes, for a word of a script without spaces. 0 if it is one character.
size_t middle_of(std::string_view word) {
  constexpr std::string_view full_width_comma = "\uFF0C";
  const size_t comma = word.substr(0, word.size() * 3 / 4).find(full_width_comma, word.size() / 4);
  if (comma != std::string_view::npos) return comma + full_width_comma.size();
  size_t half = word.size() / 2;
  for (int steps = 0; steps < 3 && half > 0 && U8_IS_TRAIL(word[half]); ++steps) --half;
  return half;
}

}  // namespace

std::vector<WordSpan> split_sentences(const Tokens& words, bool uses_subwords) {
  if (words.empty()) return {};
  const std::string text = join_list(words, " ");
  const std::vector<size_t> ends = icu_sentence_ends(text);
  auto end = ends.begin();
  std::vector<WordSpan> sentences(1);
  bool has_ended = false, is_in_quotes = false;
  for (size_t i = 0, at = 0; i < words.size(); at += words[i++].size() + 1) {
    const std::string_view word = words[i];
    for (; *end <= at; ++end) has_ended = has_ended || (*end == at && !is_abbreviation(words[i - 1]));
    const bool still_belongs = has_only(word, ".?!)]") || (is_in_quotes && is_quote(word));
    if (has_ended && !still_belongs) sentences.push_back({{}, static_cast<Index>(i)});
    has_ended = (has_ended && still_belongs) || has_only(word, ".?!");
    is_in_quotes = is_in_quotes != is_quote(word);

    size_t taken = 0;
    for (; *end < at + word.size(); ++end) {
      if (!uses_subwords || U8_IS_SINGLE(text[*end - 1])) continue;  // the '?' of a URL is no end
      sentences.back().words.push_back(word.substr(taken, *end - at - taken));
      sentences.push_back({{}, static_cast<Index>(i)});
      taken = *end - at;
    }
    sentences.back().words.push_back(word.substr(taken));
  }
  return without_fragments(std::move(sentences));
}

Segmenter::Segmenter(const Ensemble& models, const std::vector<std::string>& names, Index max_input,
                     bool may_split)
    : models_(models), max_input_(max_input), may_split_(may_split) {
  for (size_t side = 0; side < names.size(); ++side) {
    const ModelVocabulary& vocabulary = models.front()->languages[side].vocabulary;
    const std::string model = names.size() > 1 ? fmt::format("the model's source {}", side + 1) : "the model";
    sides_.push_back({UnknownRate(names[side], model), bytes_per_piece(vocabulary.words, vocabulary.counts)});
  }
}

std::vector<std::vector<Segment>> Segmenter::segments_of(std::span<const SourceLine> lines) {
  const auto is_record = [&](const SourceLine& line) { return may_split_ && !line.breaks.empty(); };
  std::vector<Segment> wholes(lines.size());
  parallel_for_each(std::ssize(lines), /*grain=*/64, [&](Index i) {
    if (!is_record(lines[i])) wholes[i] = whole_of(lines[i]);
  });
  std::vector<std::vector<Segment>> segments(lines.size());
  for (size_t i = 0; i < lines.size(); ++i)
    segments[i] =
        is_record(lines[i]) ? segments_of_record(lines[i]) : fit_to_limits(lines[i], std::move(wholes[i]));
  for (Side& side : sides_) side.unknown.finish();
  return segments;
}

Segment Segmenter::whole_of(const SourceLine& line) const {
  const Sources present = line.sources.first(sides_.size());
  std::vector<WordSpan> sources;
  for (const Tokens& words : present) sources.push_back({words});
  Segment whole = encode(std::move(sources));
  if (may_split_ && !has_prefix(line) && !first_too_long(whole) &&
      std::ranges::any_of(present, may_have_sentences))
    whole.sentences = split(whole);
  if (whole.sentences.size() == 1) whole.sentences.clear();
  return whole;
}

std::vector<Segment> Segmenter::fit_to_limits(const SourceLine& line, Segment unsplit) {
  const Sources sources = line.sources.first(sides_.size());
  std::vector<Segment> segments;
  const Segment& whole = segments.emplace_back(std::move(unsplit));
  if (std::ranges::all_of(sources, &Tokens::empty)) return segments;

  for (size_t side = 0; side < sides_.size(); ++side) {
    count_unknown_words(whole, side);
    const auto never_absent = [&](const auto& model) { return model->was_absent[side] == 0; };
    if (line.sources[side].empty() && std::ranges::any_of(models_, never_absent) &&
        !std::exchange(sides_[side].has_warned_of_absence, true))
      warn(
          "line {}: source {} is absent, which it never was in training; expect worse results, or train with "
          "{}",
          line.number, side + 1, option_name("source-dropout"));
  }
  if (!first_too_long(whole)) return segments;

  std::string_view reason = may_split_ ? "it has a prefix" : "an n-best list is of whole lines";
  if (may_split_ && !has_prefix(line)) {
    const bool is_alone = std::ranges::count(sources, false, &Tokens::empty) == 1;
    reason = is_alone ? "one character has that many" : "the sources do not split into sentences alike";
    if (std::vector<Segment> parts = split(whole); !parts.empty()) segments = std::move(parts);
  }
  bool has_warned = false;
  for (Segment& each : segments) {
    if (first_too_long(each) && !std::exchange(has_warned, true)) warn_of_length(each, line.number, reason);
    for (std::vector<Id>& ids : each.ids) {
      if (std::ssize(ids) > max_input_ + 1) ids.erase(ids.begin() + max_input_, ids.end() - 1);
    }
  }
  return segments;
}

// Each line of the record's text is translated as a line of a file would be.
std::vector<Segment> Segmenter::segments_of_record(const SourceLine& record) {
  const Tokens& words = record.sources.front();
  std::vector<Segment> segments;
  for (size_t i = 0; i <= record.breaks.size(); ++i) {
    const Index begin = i > 0 ? record.breaks[i - 1] : 0;
    const Tokens line(words.begin() + begin,
                      i < record.breaks.size() ? words.begin() + record.breaks[i] : words.end());
    const SourceLine alone{{&line, 1}, record.number};
    for (Segment& each : fit_to_limits(alone, whole_of(alone))) {
      each.sources.front().first += begin;
      for (Segment& sentence : each.sentences) sentence.sources.front().first += begin;
      segments.push_back(std::move(each));
    }
  }
  return segments;
}

Segment Segmenter::encode(std::vector<WordSpan> sources) const {
  Segment segment{std::move(sources)};
  for (const auto& model : models_) {
    for (size_t side = 0; side < sides_.size(); ++side)
      segment.ids.push_back(model->languages[side].encode(segment.sources[side].words));
  }
  return segment;
}

Index Segmenter::limit(size_t model, size_t side) const {
  return std::clamp<Index>(models_[model]->longest_lines[side], 1, max_input_);
}

bool Segmenter::fits(const Tokens& words, size_t side, double share_of_limit) const {
  for (size_t model = 0; model < models_.size(); ++model) {
    const auto tokens = static_cast<double>(models_[model]->languages[side].split(words).size());
    if (tokens > share_of_limit * static_cast<double>(limit(model, side))) return false;
  }
  return true;
}

// An index into the segment's ids.
std::optional<size_t> Segmenter::first_too_long(const Segment& segment) const {
  for (size_t i = 0; i < segment.ids.size(); ++i) {
    if (std::ssize(segment.ids[i]) - 1 > limit(i / sides_.size(), i % sides_.size())) return i;
  }
  return std::nullopt;
}

// Nothing if the sources differ in their numbers of sentences. Only an only source is cut within a sentence,
// since the same place cannot be found in another language.
std::vector<Segment> Segmenter::split(const Segment& whole) const {
  const auto is_absent = [](const WordSpan& source) { return source.words.empty(); };
  const bool is_alone = std::ranges::count(whole.sources, false, is_absent) == 1;
  std::vector<std::vector<WordSpan>> rows;
  for (size_t side = 0; side < sides_.size(); ++side) {
    if (is_absent(whole.sources[side])) continue;
    const bool uses_subwords = models_.front()->languages[side].pieces.has_value();
    std::vector<WordSpan> parts;
    for (WordSpan& sentence : split_sentences(whole.sources[side].words, uses_subwords)) {
      if (is_alone && !fits(sentence.words, side, 1)) {
        halve(std::move(sentence), side, parts);
      } else {
        parts.push_back(std::move(sentence));
      }
    }
    if (!rows.empty() && rows.size() != parts.size()) return {};
    rows.resize(parts.size(), std::vector<WordSpan>(sides_.size()));
    for (size_t row = 0; row < rows.size(); ++row) rows[row][side] = std::move(parts[row]);
  }
  std::vector<Segment> segments(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) segments[row] = encode(std::move(rows[row]));
  return segments;
}

// A model has seen few lines near its limit and drops words of them, so the parts stay well below it.
void Segmenter::halve(WordSpan span, size_t side, std::vector<WordSpan>& parts) const {
  constexpr double safe_share = 0.6;
  const Tokens& words = span.words;
  const bool is_one_word = words.size() == 1;
  const size_t half = is_one_word ? middle_of(words.front()) : middle_of(words);
  if (half == 0 || fits(words, side, is_one_word ? 1 : safe_share)) {
    parts.push_back(std::move(span));
  } else if (is_one_word) {
    halve({{words.front().substr(0, half)}, span.first}, side, parts);
    halve({{words.front().substr(half)}, span.first}, side, parts);
  } else {
    const auto count = static_cast<Index>(half);
    halve({Tokens(words.begin(), words.begin() + count), span.first}, side, parts);
    halve({Tokens(words.begin() + count, words.end()), span.first + count}, side, parts);
  }
}

void Segmenter::warn_of_length(const Segment& segment, Index line, std::string_view reason) const {
  const size_t i = *first_too_long(segment), side = i % sides_.size();
  const Index tokens = std::ssize(segment.ids[i]) - 1;
  warn(
      "line {}: source {} has {} tokens, over the limit of {}, and cannot be split, since {}, so {}; put one "
      "sentence on each line",
      line, side + 1, show_count(tokens), show_count(limit(i / sides_.size(), side)), reason,
      tokens > max_input_ ? fmt::format("only the first {} are translated", show_count(max_input_))
                          : "the translation may leave out much");
}

// Pieces can spell any word. It counts as unknown if the training never saw a good part of its pieces, or if
// it needs several that are far shorter than was usual.
void Segmenter::count_unknown_words(const Segment& whole, size_t side) {
  const Language& language = models_.front()->languages[side];
  const ModelVocabulary& vocabulary = language.vocabulary;
  const std::vector<Id>& ids = whole.ids[side];
  size_t at = 0;
  for (const std::string_view word : whole.sources[side].words) {
    if (at + 1 == ids.size()) return;
    Index pieces = 0, unseen = 0;
    do {
      unseen += ids[at] == vocabulary.unknown || (language.pieces && vocabulary.counts[ids[at]] == 0) ? 1 : 0;
      ++pieces;
    } while (++at + 1 < ids.size() && language.pieces && !PieceModel::starts_word(vocabulary.words[ids[at]]));
    const double usual_pieces = static_cast<double>(word.size() + 1) / sides_[side].bytes_per_piece;
    const bool is_spelled_out = pieces >= 3 && static_cast<double>(pieces) > 2 * usual_pieces;
    sides_[side].unknown.add(word, 4 * unseen < pieces && !is_spelled_out);
  }
}

}  // namespace weft
