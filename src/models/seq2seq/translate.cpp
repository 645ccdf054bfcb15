// Translates or continues a text. From top to bottom: the dictionary, constraints, spelling hypotheses out,
// checking a request, and batching the search.
#include "models/seq2seq/translate.h"

#include <algorithm>

#include "backend/random.h"
#include "base/threads.h"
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

// The ids of words that must be written. One that the model cannot spell gets an id beyond its vocabulary.
std::vector<Id> forced_ids(const Tokens& words, const Language& target, Names& spellings) {
  std::vector<Id> ids;
  for (const std::string_view word : words) {
    const std::vector<Id> own = target.encode({word});
    if (std::ranges::count(own, target.vocabulary.unknown) == 0) {
      ids.insert(ids.end(), own.begin(), own.end() - 1);
      continue;
    }
    const std::string spelling = (target.pieces ? " " : "") + std::string(word);
    const Index number = std::ranges::find(spellings, spelling) - spellings.begin();
    if (number == std::ssize(spellings)) spellings.push_back(spelling);
    ids.push_back(target.vocabulary.words.size() + static_cast<Id>(number));
  }
  return ids;
}

// A term goes to the segment in which its source term begins. It is required as often as the source that
// has it most often.
void add_terms(std::span<Segment> segments, std::span<const std::vector<Glossary::Match>> of_sources,
               const Language& target) {
  const Id blank = target.pieces ? target.vocabulary.words.find(PieceModel::space) : no_word;
  for (Segment& segment : segments) {
    std::map<std::string_view, Index> counts;
    for (size_t side = 0; side < of_sources.size(); ++side) {
      const Tokens& words = segment.sources[side].words;
      if (words.empty()) continue;
      std::map<std::string_view, Index> own;
      auto match =
          std::ranges::lower_bound(of_sources[side], words.front().data(), {}, &Glossary::Match::place);
      for (; match != of_sources[side].end() && match->place < words.back().data() + words.back().size();
           ++match)
        counts[match->target] = std::max(counts[match->target], ++own[match->target]);
    }
    for (const auto& [term, count] : counts) {
      std::vector<Id> ids = forced_ids(split_tokens(term), target, segment.spellings);
      if (ids.size() > 1 && ids.front() == blank && starts_with_unspaced_script(term)) ids.erase(ids.begin());
      segment.constraints.terms.insert(segment.constraints.terms.end(), count, ids);
    }
    add_terms(segment.sentences, of_sources, target);
  }
}

struct AlignedWord {
  std::string text;
  Id source;  // the position of a word in the segment's source
  Index pieces;
};

Tokens tokens_of(const Hypothesis& hypothesis, const Segment& segment, const Language& target) {
  const WordTable& words = target.vocabulary.words;
  Tokens tokens(hypothesis.words.size());
  std::ranges::transform(hypothesis.words, tokens.begin(), [&](Id word) {
    return word < words.size() ? words[word] : std::string_view(segment.spellings[word - words.size()]);
  });
  return tokens;
}

// A word is aligned to the source word that most of its pieces attended to; in a tie, the first to get there.
std::vector<AlignedWord> align_words(const Hypothesis& hypothesis, const Tokens& tokens,
                                     const Tokens& source_words, const Language& source,
                                     const Language& target) {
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
  const Tokens tokens = tokens_of(hypothesis, segment, target);
  if (hypothesis.aligned.empty()) return append(target.join(tokens));
  size_t side = 0;
  while (segment.ids[side].size() == 1) ++side;
  const WordSpan& source = segment.sources[side];
  std::vector<AlignedWord> words =
      align_words(hypothesis, tokens, source.words, model.languages[side], target);
  if (target.pieces && segment.constraints.prefix.empty() && segment.constraints.terms.empty())
    replace_guesses(words, source.words, model.languages[side], settings.dictionary);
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

// A model that knows only single sentences leaves some of several out, or runs them together. Then the whole
// is much shorter than the sentences' own translations, or less probable for each token. The probability of a
// sample is mostly chance.
std::span<const Segment> whole_or_sentences(const Segment& whole, bool is_sample) {
  constexpr double least_share = 0.85, margin = 0.05;
  const auto totals = [](std::span<const Segment> segments) {
    double tokens = 0, log_probability = 0;
    for (const Segment& each : segments) {
      if (each.hypotheses.empty()) continue;
      tokens += static_cast<double>(each.hypotheses.front().words.size());
      log_probability += each.hypotheses.front().of_members.front();
    }
    return std::pair(tokens, log_probability / (tokens + static_cast<double>(segments.size())));
  };
  if (whole.sentences.empty()) return {&whole, 1};
  const auto [tokens, mean] = totals({&whole, 1});
  const auto [tokens_apart, mean_apart] = totals(whole.sentences);
  const bool is_worse = tokens < least_share * tokens_apart || (!is_sample && mean < mean_apart - margin);
  return is_worse ? std::span(whole.sentences) : std::span(&whole, 1);
}

// For an n-best list the line must be one segment.
std::vector<TranslatedLine> translations_of(std::span<const Segment> segments, const Ensemble& models,
                                            const TranslateSettings& settings) {
  std::vector<TranslatedLine> lines;
  if (settings.top == 0) {
    TranslatedLine& line = lines.emplace_back();
    double parts = 0;
    for (const Segment& whole : segments) {
      for (const Segment& each : whole_or_sentences(whole, settings.samples)) {
        if (each.hypotheses.empty()) continue;
        append_segment(line, each, each.hypotheses.front(), *models.front(), settings);
        line.hypothesis.score += (each.hypotheses.front().score - line.hypothesis.score) / ++parts;
      }
    }
    return lines;
  }
  std::span<const Hypothesis> hypotheses = segments.front().hypotheses;
  for (const Hypothesis& each : hypotheses.first(std::min<size_t>(settings.top, hypotheses.size()))) {
    lines.push_back({.hypothesis = each});
    append_segment(lines.back(), segments.front(), each, *models.front(), settings);
  }
  return lines;
}

// `id` counts lines from 0.
void print_translation(Index id, const TranslatedLine& line, const TranslateSettings& settings,
                       OutputFile& out) {
  if (settings.top == 0 && !settings.shows_alignments) return out.write(line.text), out.write("\n");
  Names pairs;
  for (const auto& [source, target] : line.alignment) pairs.push_back(fmt::format("{}-{}", source, target));
  out.write((settings.top == 0 ? line.text : as_entry(id, line.text, line.hypothesis)) +
            (settings.shows_alignments ? " ||| " + join_list(pairs, " ") : "") + '\n');
}

bool needs_alignments(const TranslateSettings& settings) {
  return settings.shows_alignments || settings.replaces_unknown;
}

std::uint64_t sampling_key(const TranslateSettings& settings, const SourceLine& line) {
  return random_bits(random_bits(settings.seed, 0), line.number);
}

// Of the longest source.
Index length_of(const Segment* segment) {
  Index longest = 0;
  for (size_t side = 0; side < segment->sources.size(); ++side)
    longest = std::max(longest, std::ssize(segment->ids[side]) - 1);
  return longest;
}

class Continuer final : public LineGenerator {
 public:
  Continuer(const Scorer& model, const TranslateSettings& settings)
      : LineGenerator(settings), decoder_(model.make_decoder()), reads_raw_text_(model.reads_raw_text()) {
    constexpr Index default_length = 100;
    if (decoder_->eos() == no_word)
      throw Error("the model lacks </s>, so no line could end; give one that was made from whole sentences");
    search_.may_be_empty = true;
    if (search_.max_length == 0) search_.max_length = default_length;
    if (settings.bans_unknown || model.uses_subwords()) search_.banned.push_back(decoder_->unk());
    const WordTable& words = decoder_->vocabulary();
    search_.ends_line.resize(words.size());
    for (Id id = 0; model.uses_subwords() && id < words.size(); ++id) {
      if (is_sentence_marker(words[id]) || id == decoder_->unk()) continue;
      const std::string text = decoder_->decode({&id, 1});
      search_.ends_line[id] = text.find_first_of(line_ends) != std::string::npos;
      if (text.find('\0') != std::string::npos) search_.banned.push_back(id);
    }
  }

 private:
  static constexpr std::string_view line_ends = "\r\n";

  static std::string_view as_written(const Tokens& words) {
    return {words.front().data(), words.back().data() + words.back().size()};
  }

  // A segment's only ids are those of its line, and then a place for EOS.
  Results generate(std::span<const SourceLine> lines, const std::function<void()>& between_batches) override {
    std::vector<Segment> segments(lines.size());
    std::vector<Segment*> all;
    for (Segment& segment : segments) {
      const SourceLine& line = lines[all.size()];
      const Tokens& words = line.sources.front();
      std::vector<Id> ids =
          decoder_->encode(reads_raw_text_ && !words.empty() ? Tokens{as_written(words)} : words);
      ids.erase(ids.begin(), ids.end() - std::min(std::ssize(ids), settings_.max_input));
      ids.push_back(no_word);
      segment = {.sources = {{}}, .ids = {std::move(ids)}, .key = sampling_key(settings_, line)};
      all.push_back(&segment);
    }
    search(
        std::move(all), *decoder_, [&](auto batch, auto) { return after_lines(batch); }, between_batches);
    Results results(lines.size());
    for (size_t i = 0; i < lines.size(); ++i) {
      const Tokens& words = lines[i].sources.front();
      std::string start =
          reads_raw_text_ && !words.empty() ? std::string(as_written(words)) : join_list(words, " ");
      std::ranges::replace_if(
          start, [](char byte) { return byte == '\n' || byte == '\r'; }, ' ');
      std::vector<Hypothesis>& found = segments[i].hypotheses;
      if (found.empty()) throw scores_not_finite();
      for (Hypothesis& each : found)
        results[i].push_back({start + added_text(segments[i].ids.front(), each.words), {}, std::move(each)});
    }
    return results;
  }

  std::vector<DecoderState> after_lines(std::span<Segment* const> batch) {
    std::vector<Constraints> prompts;
    for (const Segment* each : batch)
      prompts.push_back({{each->ids.front().begin(), each->ids.front().end() - 1}});
    std::vector<DecoderState> states = decoder_->start(std::vector<Sources>(batch.size()), /*bos=*/true);
    force_prefixes(*decoder_, states, prompts, /*scores=*/false, /*aligns=*/false);
    return states;
  }

  // The line itself is printed as it was given, since the model may not know its words.
  std::string added_text(std::vector<Id> ids, std::span<const Id> more) const {
    ids.pop_back();
    const std::string before = decoder_->decode(ids);
    ids.insert(ids.end(), more.begin(), more.end());
    std::string text = decoder_->decode(ids);
    text.erase(text.begin(), std::ranges::mismatch(text, before).in1);
    text.resize(std::min(text.size(), text.find_first_of(line_ends)));
    text.resize(text.size() - unfinished_character(text));
    return text;
  }

  std::unique_ptr<IncrementalDecoder> decoder_;
  bool reads_raw_text_;
};

}  // namespace

void check_translate_options(const IsGiven& is_given) {
  using Pairs = std::initializer_list<std::pair<std::string_view, std::string_view>>;
  for (const auto& [option, needed] : Pairs{{"dictionary", "replace-unk"},
                                            {"top-k", "sampling"},
                                            {"top-p", "sampling"},
                                            {"temperature", "sampling"}}) {
    if (is_given(option) && !is_given(needed))
      throw UsageError("{} needs {}; add that, or leave it out", option_name(option), option_name(needed));
  }
  for (const auto& [first, second] : Pairs{{"no-unk", "replace-unk"},
                                           {"sampling", "beam"},
                                           {"sampling", "terms"},
                                           {"max-length", "max-ratio"}}) {
    if (is_given(first) && is_given(second))
      throw UsageError("{} and {} do not go together; leave one out", option_name(first),
                       option_name(second));
  }
}

bool check_translate_models(const SharedScorers& models, const Names& names, int sources,
                            const IsGiven& is_given) {
  const bool continues = std::ranges::all_of(models, [](const auto& each) { return each->sources() == 0; });
  for (size_t i = 0; !continues && i < models.size(); ++i) {
    const int wanted = models[i]->sources();
    if (wanted == 0)
      throw UsageError(
          "{}: this is a language model, which cannot join translation models; give its scores to "
          "an n-best list with weft-score",
          names[i]);
    if (wanted != sources)
      throw UsageError(
          "{}: this model needs {} source{}, not {}; give {} for each, with 'none' for one that is absent",
          names[i], wanted, wanted == 1 ? "" : "s", sources, option_name("source"));
  }
  if (!continues) return false;
  if (sources != 1)
    throw UsageError("{}: a language model continues one text, not {}; give only that", names.front(),
                     sources);
  for (const char* option :
       {"prefix", "terms", "align", "replace-unk", "min-ratio", "max-ratio", "ensemble"}) {
    if (is_given(option))
      throw UsageError("{}: this is a language model, which only continues its input; leave out {}",
                       names.front(), option_name(option));
  }
  return true;
}

void check_ensemble(const Ensemble& models, const Names& names, const TranslateSettings& settings) {
  for (size_t i = 0; i < models.size(); ++i) {
    const Seq2SeqModel& model = *models[i];
    const std::string &name = names[i], &first_name = names.front();
    if (!model.target().has_words_of(models.front()->target()))
      throw Error(
          "{}: its target vocabulary is not that of {}; train the models of an ensemble on the same target "
          "text, or with the same {} or {}",
          name, first_name, option_name("target-vocab"), option_name("target-spm"));
    if (needs_alignments(settings) && !model.network->shape.attends())
      throw UsageError("{}: this model has no attention; leave out {} and {}", name, option_name("align"),
                       option_name("replace-unk"));
    if (needs_alignments(settings) &&
        !std::ranges::equal(std::span(model.languages).first(model.sources()),
                            std::span(models.front()->languages).first(model.sources()), {},
                            &Language::pieces, &Language::pieces))
      throw UsageError("{}: it cuts the sources into other pieces than {}; leave out {} and {}", name,
                       first_name, option_name("align"), option_name("replace-unk"));
  }
}

// A step on a GPU is bound by kernel launches until it has thousands of rows.
LineGenerator::LineGenerator(const TranslateSettings& settings)
    : settings_(settings),
      search_(settings.search),
      batch_(settings.batch > 0 ? settings.batch
             : device_is_host() ? 64
                                : 1024) {
  search_.beam = std::max(settings.samples ? 1 : search_.beam, settings.top);
  search_.aligns = needs_alignments(settings);
}

void LineGenerator::search(std::vector<Segment*> segments, IncrementalDecoder& decoder, const Start& start,
                           const std::function<void()>& between_batches) const {
  // A hypothesis has a logit for each word on the device, and takes about as much as 256 more on the host.
  const Index max_rows = max_logit_rows(decoder.vocabulary().size() + 256);
  constexpr Index max_tokens = 1 << 16;
  std::ranges::stable_sort(segments, std::greater(), length_of);
  for (std::span<Segment*> rest = segments; !rest.empty(); between_batches()) {
    std::vector<Constraints> constraints;
    std::vector<std::uint64_t> keys;
    Index rows = 0, tokens = 0;
    for (const Segment* segment : rest.first(std::min<size_t>(batch_, rest.size()))) {
      rows += beam_width(search_, segment->constraints);
      tokens += length_of(rest.front()) + search_.max_length;
      if (!keys.empty() && (rows > max_rows || tokens > max_tokens)) break;
      constraints.push_back(segment->constraints);
      keys.push_back(segment->key);
    }
    const std::span<Segment*> batch = rest.first(keys.size());
    rest = rest.subspan(batch.size());
    std::vector<Index> lengths(batch.size());
    std::vector<DecoderState> states = start(batch, lengths);
    auto found = settings_.samples ? sample_sentences(decoder, std::move(states), lengths, keys, search_,
                                                      settings_.sampler, constraints)
                                   : beam_search(decoder, std::move(states), lengths, search_, constraints);
    for (size_t i = 0; i < batch.size(); ++i) {
      found[i].resize(std::min<size_t>(found[i].size(), std::max(settings_.top, 1)));
      batch[i]->hypotheses = std::move(found[i]);
    }
  }
}

// Pieces can spell anything, so they need no <unk>. Of those that spell white space, a text has only the one
// that starts a word.
Translator::Translator(const Ensemble& models, const Names& source_names, const TranslateSettings& settings)
    : LineGenerator(settings),
      models_(models),
      decoder_(models, settings.ensemble),
      segmenter_(models, source_names, settings.max_input, /*may_split=*/settings.top == 0) {
  const Language& target = models.front()->target();
  if (settings.bans_unknown || target.pieces) search_.banned.push_back(target.vocabulary.unknown);
  for (Id id = 0; target.pieces && id < target.vocabulary.start; ++id) {
    const std::string_view piece = target.vocabulary.words[id];
    search_.continues_word.push_back(starts_with_word_character(piece) || piece.starts_with("<0x"));
    if (piece == PieceModel::space) {
      search_.blank = id;
    } else if (id != target.vocabulary.end && (piece == "<0x00>" || target.join({piece}).empty())) {
      search_.banned.push_back(id);
    }
  }
}

LineGenerator::Results Translator::generate(std::span<const SourceLine> lines,
                                            const std::function<void()>& between_batches) {
  constexpr Index grain = 64;
  const Language& target = models_.front()->target();
  const size_t sides = models_.front()->sources();
  const auto prefix_of = [&](Index i) {
    return lines[i].sources.size() > sides ? lines[i].sources.back() : Tokens();
  };
  std::vector<std::vector<Segment>> segments = segmenter_.segments_of(lines);
  parallel_for_each(std::ssize(lines), grain, [&](Index i) {
    Segment& first = segments[i].front();
    first.constraints.prefix = forced_ids(prefix_of(i), target, first.spellings);
    if (settings_.terms.empty()) return;
    std::vector<std::vector<Glossary::Match>> matches;
    for (const Tokens& words : lines[i].sources.first(sides))
      matches.push_back(settings_.terms.find_in(words));
    add_terms(segments[i], matches, target);
  });

  std::vector<Segment*> all;
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t first = all.size();
    for (Segment& whole : segments[i]) {
      if (length_of(&whole) > 0) all.push_back(&whole);
      for (Segment& sentence : whole.sentences) {
        if (length_of(&sentence) > 0) all.push_back(&sentence);
      }
    }
    for (size_t at = first; at < all.size(); ++at)
      all[at]->key = random_bits(sampling_key(settings_, lines[i]), at - first);
  }
  const auto start = [&](std::span<Segment* const> batch, std::span<Index> lengths) {
    std::vector<std::vector<Sequence>> sources(models_.size());
    for (size_t row = 0; row < batch.size(); ++row) {
      for (size_t i = 0; const std::vector<Id>& ids : batch[row]->ids) {
        sources[i++ / sides].push_back(as_source(ids));
        lengths[row] = std::max(lengths[row], std::ssize(ids) - 1);  // under any model
      }
    }
    return decoder_.start_from_ids(sources, std::ssize(batch));
  };
  search(std::move(all), decoder_, start, between_batches);

  Results results(lines.size());
  parallel_for_each(std::ssize(lines), grain, [&](Index i) {
    results[i] = translations_of(segments[i], models_, settings_);
    if (results[i].empty())
      results[i].push_back({.hypothesis = {.of_members = std::vector<double>(models_.size())}});
    if (results[i].front().text.empty()) results[i].front().text = join_list(prefix_of(i), " ");
  });
  return results;
}

std::unique_ptr<LineGenerator> make_continuer(const SharedScorers& models,
                                              const TranslateSettings& settings) {
  if (models.size() == 1) return std::make_unique<Continuer>(*models.front(), settings);
  std::vector<double> weights = settings.ensemble.weights;
  weights.resize(models.size(), 1 / static_cast<double>(models.size()));
  return std::make_unique<Continuer>(*make_mixture(models, weights, /*shares_unknown=*/false), settings);
}

void translate_text(LineGenerator& generator, SourceReader& text, const TranslateSettings& settings,
                    OutputFile& out) {
  const bool shows_results = goes_to_terminal(out);
  const Stopwatch clock;
  std::optional<Progress> progress(std::in_place, "translating", text.total_bytes(), "bytes");
  for (std::span<const SourceLine> lines; !(lines = text.next_batch(generator.lines_per_call())).empty();) {
    const LineGenerator::Results results = generator.translate(lines);
    for (size_t i = 0; i < lines.size(); ++i) {
      for (const TranslatedLine& each : results[i])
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
