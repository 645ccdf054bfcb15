// Translates a text. From top to bottom: the dictionary, printing hypotheses, and batching the search.
#include "models/seq2seq/translate.h"

#include <algorithm>

#include "base/unicode.h"
#include "io/input_file.h"

namespace weft {

Dictionary::Dictionary(LineReader in) {
  for (std::string_view line; in.next(line);) {
    const std::vector<std::string_view> fields = split_tokens(line);
    if (fields.empty()) continue;
    const std::optional<double> probability = fields.size() == 3 ? parse_number<double>(fields[2]) : 1;
    if (fields.size() < 2 || fields.size() > 3 || !probability ||
        trim(line).find("\t\t") != std::string_view::npos)
      throw in.error("{} is no entry; write a source word, a target word and, if you like, a probability",
                     quote(line));
    auto& [target, best] = entries_[to_nfc(fields[0])];
    if (target.empty() || *probability > best) std::tie(target, best) = std::pair(fields[1], *probability);
  }
  if (entries_.empty()) throw Error("{}: there are no entries; check that this is the right file", in.name());
}

std::optional<std::string_view> Dictionary::find(std::string_view word) const {
  const auto found = entries_.find(to_nfc(word));
  if (found == entries_.end()) return std::nullopt;
  return found->second.first;
}

namespace {

struct AlignedWord {
  std::string text;
  Id source;  // the position of a word in the segment's source
  Index pieces;
};

Tokens tokens_of(const Hypothesis& hypothesis, const Language& target) {
  Tokens tokens;
  for (const Id word : hypothesis.words) tokens.push_back(target.vocabulary.words[word]);
  return tokens;
}

// A word is aligned to the source word that most of its pieces attended to; in a tie, the first to get there.
std::vector<AlignedWord> align_words(const Hypothesis& hypothesis, const Tokens& source_words,
                                     const Language& source, const Language& target) {
  const Tokens tokens = tokens_of(hypothesis, target);
  const std::string text = target.join(tokens);
  const std::vector<Id> of_source =
      source.pieces ? source.pieces->word_positions_of_split(source_words) : first_ids(source_words.size());
  const std::vector<Id> of_target =
      target.pieces ? target.pieces->word_positions_of_join(tokens) : first_ids(tokens.size());
  std::vector<AlignedWord> words;
  for (const std::string_view word : target.pieces ? split_tokens(text) : tokens) {
    const auto [first, end] =
        std::equal_range(of_target.begin(), of_target.end(), static_cast<Id>(words.size()));
    const Index start = std::min(first - of_target.begin(), std::ssize(tokens) - 1);
    std::map<Id, Index> votes;
    Id winner = of_source[hypothesis.aligned[start]];
    for (const Id position : std::span(hypothesis.aligned).subspan(start, end - first)) {
      const Index count = ++votes[of_source[position]];
      if (count > votes[winner]) winner = of_source[position];
    }
    words.push_back({std::string(word), winner, end - first});
  }
  return words;
}

std::string_view without_punctuation(std::string_view word) {
  constexpr std::string_view marks = "\"'()[],.:;?!";
  word.remove_prefix(std::min(word.find_first_not_of(marks), word.size()));
  return word.substr(0, word.find_last_not_of(marks) + 1);
}

// Pieces never give <unk>: the model spells out a guess instead. So the entry of a source word that is no
// single token replaces the aligned word with the most pieces. Punctuation around either stays as it is.
void replace_guesses(std::vector<AlignedWord>& words, const Tokens& source_words, const Language& source,
                     const Dictionary& dictionary) {
  std::map<Id, AlignedWord*> guesses;
  for (AlignedWord& word : words) {
    if (without_punctuation(word.text).empty()) continue;
    AlignedWord*& guess = guesses[word.source];
    if (guess == nullptr || word.pieces > guess->pieces) guess = &word;
  }
  for (const auto& [position, guess] : guesses) {
    std::string_view word = source_words[position];
    if (!dictionary.find(word)) word = without_punctuation(word);
    const std::optional<std::string_view> entry = dictionary.find(word);
    if (!entry) continue;
    const std::vector<Id> ids = source.encode({word});
    if (ids.size() == 2 && ids.front() != source.vocabulary.unknown) continue;
    const std::string_view old = without_punctuation(guess->text);
    guess->text.replace(old.data() - guess->text.data(), old.size(), *entry);
  }
}

// Appends the translation of a segment to that of its line.
void append_segment(TranslatedLine& line, const Segment& segment, const Hypothesis& hypothesis,
                    const Seq2SeqModel& model, const TranslateSettings& settings) {
  const auto append = [&](std::string_view more) {
    line.text.append(line.text.empty() || more.empty() ? "" : " ").append(more);
  };
  const Language& target = model.target();
  if (hypothesis.aligned.empty()) return append(target.join(tokens_of(hypothesis, target)));
  size_t side = 0;
  while (segment.ids[side].size() == 1) ++side;
  const WordSpan& source = segment.sources[side];
  std::vector<AlignedWord> words = align_words(hypothesis, source.words, model.languages[side], target);
  if (target.pieces) replace_guesses(words, source.words, model.languages[side], settings.dictionary);
  for (const AlignedWord& word : words) {
    const bool is_replaced = settings.replaces_unknown && word.text == unknown_word;
    append(is_replaced ? settings.dictionary.translate(source.words[word.source])
                       : std::string_view(word.text));
    line.alignment.emplace_back(source.first + word.source, std::ssize(line.alignment));
  }
}

std::string as_entry(Index id, std::string_view text, const Hypothesis& hypothesis) {
  std::string entry = fmt::format("{} ||| ", id);
  for (const char byte : text) byte == '|' ? entry += "&#124;" : entry += byte;
  entry += " |||";
  for (size_t i = 0; i < hypothesis.of_members.size(); ++i)
    entry += fmt::format(" nmt{}= {:.4f}", i, hypothesis.of_members[i]);
  const size_t length = hypothesis.words.empty() ? 0 : hypothesis.words.size() + 1;
  return entry + fmt::format(" len= {} ||| {:.4f}", length, hypothesis.score);
}

// For an n-best list the line must be one segment.
std::vector<TranslatedLine> translations_of(std::span<const Segment> segments, const Ensemble& models,
                                            const TranslateSettings& settings) {
  std::vector<TranslatedLine> lines;
  if (settings.top == 0) {
    TranslatedLine& line = lines.emplace_back();
    for (const Segment& each : segments) {
      if (!each.hypotheses.empty())
        append_segment(line, each, each.hypotheses.front(), *models.front(), settings);
    }
    return lines;
  }
  const Hypothesis nothing{{}, {}, std::vector<double>(models.size())};
  std::span<const Hypothesis> hypotheses = segments.front().hypotheses;
  if (hypotheses.empty()) hypotheses = {&nothing, 1};
  for (const Hypothesis& each : hypotheses.first(std::min<size_t>(settings.top, hypotheses.size()))) {
    lines.push_back({.hypothesis = each});
    append_segment(lines.back(), segments.front(), each, *models.front(), settings);
  }
  return lines;
}

// `id` counts lines from 0.
void print_translation(Index id, const TranslatedLine& line, const TranslateSettings& settings,
                       OutputFile& out) {
  Names pairs;
  for (const auto& [source, target] : line.alignment) pairs.push_back(fmt::format("{}-{}", source, target));
  out.write((settings.top == 0 ? line.text : as_entry(id, line.text, line.hypothesis)) +
            (settings.shows_alignments ? " ||| " + join_list(pairs, " ") : "") + '\n');
}

bool needs_alignments(const TranslateSettings& settings) {
  return settings.shows_alignments || settings.replaces_unknown;
}

// Pieces can spell anything, so they need no <unk>. Of those that spell white space, a text has only the one
// that starts a word.
SearchSettings search_for(const Language& target, const TranslateSettings& settings) {
  SearchSettings search = settings.search;
  search.beam = std::max(search.beam, settings.top);
  search.aligns = needs_alignments(settings);
  if (settings.bans_unknown || target.pieces) search.banned.push_back(target.vocabulary.unknown);
  for (Id id = 0; target.pieces && id < target.vocabulary.start; ++id) {
    const std::string_view piece = target.vocabulary.words[id];
    if (piece == PieceModel::space) {
      search.blank = id;
    } else if (piece == "<0x00>" || target.join({piece}).empty()) {
      search.banned.push_back(id);
    }
  }
  return search;
}

// Gives each segment its hypotheses. Those of similar length are searched together.
void search_segments(std::span<std::vector<Segment>> lines, EnsembleDecoder& decoder,
                     const SearchSettings& search, size_t batch_size,
                     const std::function<void()>& between_batches) {
  const auto length = [](const Segment* segment) {
    size_t longest = 0;
    for (size_t side = 0; side < segment->sources.size(); ++side)
      longest = std::max(longest, as_source(segment->ids[side]).size());
    return longest;
  };
  std::vector<Segment*> order;
  for (std::vector<Segment>& line : lines) {
    for (Segment& segment : line) {
      if (length(&segment) > 0) order.push_back(&segment);
    }
  }
  std::ranges::stable_sort(order, std::greater(), length);
  for (std::span<Segment*> rest = order; !rest.empty();) {
    const std::span<Segment*> batch = rest.first(std::min(batch_size, rest.size()));
    rest = rest.subspan(batch.size());
    const size_t sides = batch.front()->sources.size();
    std::vector<std::vector<Sequence>> sources(batch.front()->ids.size() / sides);
    std::vector<Index> lengths(batch.size());  // of the longest source under any model, without EOS
    for (size_t row = 0; row < batch.size(); ++row) {
      for (size_t i = 0; const std::vector<Id>& ids : batch[row]->ids) {
        sources[i++ / sides].push_back(as_source(ids));
        lengths[row] = std::max(lengths[row], std::ssize(ids) - 1);
      }
    }
    auto found = beam_search(decoder, decoder.start_from_ids(sources, std::ssize(batch)), lengths, search);
    for (size_t i = 0; i < batch.size(); ++i) batch[i]->hypotheses = std::move(found[i]);
    between_batches();
  }
}

}  // namespace

void check_ensemble(const Ensemble& models, const Names& names, int sources,
                    const TranslateSettings& settings) {
  for (size_t i = 0; i < models.size(); ++i) {
    const Seq2SeqModel& model = *models[i];
    const std::string &name = names[i], &first_name = names.front();
    if (model.sources() == 0)
      throw Error("{}: this is a language model, which has no source; use it with weft-score", name);
    if (model.sources() != sources)
      throw UsageError(
          "{}: this model needs {} source{}, not {}; give {} for each, with 'none' for one that is absent",
          name, model.sources(), model.sources() == 1 ? "" : "s", sources, option_name("source"));
    if (!model.target().has_words_of(models.front()->target()))
      throw Error(
          "{}: its target vocabulary is not that of {}; train the models of an ensemble on the same target "
          "text, or with the same {} or {}",
          name, first_name, option_name("target-vocab"), option_name("target-spm"));
    if (needs_alignments(settings) && !model.network->shape.attends())
      throw UsageError("{}: this model has no attention; leave out {} and {}", name, option_name("align"),
                       option_name("replace-unk"));
    if (needs_alignments(settings) && !std::ranges::equal(std::span(model.languages).first(sources),
                                                          std::span(models.front()->languages).first(sources),
                                                          {}, &Language::pieces, &Language::pieces))
      throw UsageError("{}: it cuts the sources into other pieces than {}; leave out {} and {}", name,
                       first_name, option_name("align"), option_name("replace-unk"));
  }
}

Ensemble open_ensemble(const std::vector<std::string>& paths, int sources,
                       const TranslateSettings& settings) {
  Ensemble models;
  Names names;
  for (const std::string& path : paths) {
    models.push_back(std::make_shared<Seq2SeqModel>(ModelFile::read(path)));
    names.push_back(input_name(path));
  }
  check_ensemble(models, names, sources, settings);
  return models;
}

Translator::Translator(const Ensemble& models, const Names& source_names, const TranslateSettings& settings)
    : models_(models),
      settings_(settings),
      search_(search_for(models.front()->target(), settings)),
      decoder_(models, settings.ensemble),
      segmenter_(models, source_names, settings.max_input, /*may_split=*/settings.top == 0) {}

std::vector<std::vector<TranslatedLine>> Translator::translate(std::span<const SourceLine> lines,
                                                               const std::function<void()>& between_batches) {
  std::vector<std::vector<Segment>> segments;
  for (const SourceLine& line : lines) segments.push_back(segmenter_.segments_of(line));
  segmenter_.report_unknown_words();
  // A hypothesis has a logit for each word on the device, and takes about as much as 256 more on the host.
  const Index max_rows = max_logit_rows(models_.front()->network->output_words() + 256);
  search_segments(segments, decoder_, search_, std::clamp<Index>(max_rows / search_.beam, 1, settings_.batch),
                  between_batches);
  std::vector<std::vector<TranslatedLine>> translations(lines.size());
  for (size_t i = 0; i < lines.size(); ++i)
    translations[i] = translations_of(segments[i], models_, settings_);
  return translations;
}

void translate_text(const Ensemble& models, SourceReader& text, const TranslateSettings& settings,
                    OutputFile& out) {
  const bool shows_results = goes_to_terminal(out);
  const Stopwatch clock;
  std::vector<std::string> names = text.names();  // which lack the sources that are absent throughout
  if (std::ssize(names) < text.size()) names.assign(text.size(), join_list(text.names(), " or "));
  Translator translator(models, names, settings);
  std::optional<Progress> progress(std::in_place, "translating", text.total_bytes(), "bytes");
  for (std::span<const SourceLine> lines; !(lines = text.next_batch(translator.lines_per_call())).empty();) {
    const std::vector<std::vector<TranslatedLine>> translations = translator.translate(lines);
    for (size_t i = 0; i < lines.size(); ++i) {
      for (const TranslatedLine& each : translations[i])
        print_translation(lines[i].number - 1, each, settings, out);
    }
    out.flush();
    if (!shows_results && !text.is_paused()) progress->update(text.bytes_read());
  }
  progress.reset();
  if (!shows_results)
    note("{} lines in {:.3f} s, loading left out", show_count(text.lines_read()), clock.seconds());
}

}  // namespace weft
