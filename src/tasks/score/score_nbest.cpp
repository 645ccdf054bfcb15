// Adds the scores of models to an n-best list.
#include "tasks/score/score_nbest.h"

#include <numbers>

#include "tasks/score/nbest_reader.h"

namespace weft {
namespace {

bool is_feature_name(std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_allowed = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); };
  return !name.empty() && is_letter(name.front()) && std::all_of(name.begin(), name.end(), is_allowed);
}

std::vector<std::string> all_names(const NewFeatures& features) {
  std::vector<std::string> names = features.names;
  if (!features.length.empty()) names.push_back(features.length);
  return names;
}

std::string_view after_name(FeatureForm form) {
  return form == FeatureForm::moses ? "= " : form == FeatureForm::old_moses ? ": " : "=";
}

std::span<const Tokens> sources_of_entry(const NbestReader& list, SourceReader& sources) {
  const Index id = sources.has_files() ? list.numeric_id() : 0;
  if (!sources.read_to(id + 1)) {
    throw list.file().error(
        "the id {} needs line {} of the source, but {} ends after line {}; give the text that was translated",
        id, id + 1, sources.names().front(), sources.lines_read());
  }
  return sources.sources_of(id + 1, list.entry().id, list.file().name(), list.file().line_number());
}

struct BufferedLine {
  std::string bytes;  // with its end
  Index number;
  size_t cut = 0;                     // where the new features go
  std::optional<FeatureForm> form{};  // none for a blank line
};

struct NbestBatch {
  // Takes the list's current entry. Without a stripper, markers inside a hypothesis get no warning.
  void add(const NbestReader& list, const Names& new_names, SourceReader& sources, MarkerStripper* stripper) {
    const NbestEntry& entry = list.entry();
    lines.push_back({fmt::format("{}{}", entry.line, entry.line_end), list.file().line_number()});
    BufferedLine& line = lines.back();
    bytes += std::ssize(line.bytes);
    ++tokens;
    if (entry.is_blank) return;
    for (const std::string& name : new_names) {
      if (list.has_feature(name))
        throw list.file().error("the list already has a feature {}; choose another name", quote(name));
    }
    line.cut = entry.end_of(entry.features);
    line.form = entry.form;

    InputLine& input = hypotheses.emplace_back();
    input.text = std::string_view(line.bytes).substr(entry.start_of(entry.text), entry.text.size());
    require_memory_to_score(input.text, list.file().name(), list.file().line_number());
    input.sentence = {words_of_hypothesis(input.text), sources_of_entry(list, sources)};
    input.markers = stripper != nullptr
                        ? stripper->strip(input.sentence.tokens, list.file().name(), line.number)
                        : strip_markers(input.sentence.tokens);
    tokens += std::ssize(input.sentence.tokens);
  }

  // The bytes count too, since features may far outweigh the text.
  bool is_full() const { return tokens >= tokens_per_batch || bytes >= Index{1} << 23; }

  std::deque<BufferedLine> lines;
  std::vector<InputLine> hypotheses;  // of the lines that are not blank
  Index tokens = 0, bytes = 0;
};

}  // namespace

void NewFeatures::resolve(size_t models) {
  if (names.empty()) {
    for (size_t i = 0; i < models; ++i) names.push_back(fmt::format("Weft{}", i));
  }
  if (names.size() != models)
    throw UsageError(
        "the features to add and their names differ in number, {} and {}; give {} once for each model, "
        "or once for a mixture",
        models, names.size(), option_name("name"));
  const std::vector<std::string> all = all_names(*this);
  for (const std::string& name : all) {
    if (!is_feature_name(name))
      throw UsageError(
          "Moses cannot tune a feature named {}; use a letter, then letters and digits, as in CSLM0",
          quote(name));
    if (std::count(all.begin(), all.end(), name) > 1)
      throw UsageError("two new features are named {}; give each its own name", quote(name));
  }
}

void score_nbest(const Scorers& scorers, const std::string& path, SourceReader& sources,
                 const NewFeatures& features, const ScoreOptions& options, OutputFile& out) {
  Progress progress("scoring", check_input(path), "bytes");
  NbestReader list(path, features.costs);
  const Names names = all_names(features);
  MarkerStripper stripper;
  const bool is_raw_text = std::ranges::all_of(scorers, &Scorer::reads_raw_text);
  UnknownRate unknown(list.file().name(), scorers.size() > 1 ? "one of the models" : "the model");
  const auto write_features = [&](const BufferedLine& line, const Sentence& sentence,
                                  std::span<const SentenceScore> scores) {
    for (size_t i = 0; i < names.size(); ++i) {
      out.write(" ");
      if (line.form != FeatureForm::unlabelled) out.print("{}{}", names[i], after_name(*line.form));
      if (i == scores.size()) return out.print("{}", sentence.tokens.size());
      const double score = ScoreSum().add(scores[i]).log_probability();
      if (!std::isfinite(score))
        throw Error("{}:{}: the score for {} is not finite, which would spoil tuning; check the model",
                    list.file().name(), line.number, quote(names[i]));
      out.print("{:.6f}", options.log10 ? score / std::numbers::ln10 : score);
    }
  };
  for (;; sources.forget_tokens()) {
    NbestBatch batch;
    bool is_paused = false;
    while (!is_paused && !batch.is_full() && list.next_line()) {
      batch.add(list, names, sources, is_raw_text ? nullptr : &stripper);
      is_paused = !list.file().wait(input_pause_seconds);
    }
    if (batch.lines.empty()) break;
    const BatchScores scores(scorers, batch.hypotheses, options);
    for (size_t i = 0; const BufferedLine& line : batch.lines) {
      out.write(std::string_view(line.bytes).substr(0, line.cut));
      if (line.form) {
        write_features(line, batch.hypotheses[i].sentence, scores.of_line(i));
        count_unknown_words(batch.hypotheses[i].sentence, scores.of_line(i), unknown);
        ++i;
      }
      out.write(std::string_view(line.bytes).substr(line.cut));
    }
    out.flush();
    if (!is_paused && !goes_to_terminal(out)) progress.update(list.file().file_offset());
  }
  unknown.finish();
  // Only their ends show sources that are out of step, or a damaged gzip file. A lone pipe may never end.
  const bool needs_checking =
      sources.names().size() > 1 || (sources.has_files() && sources.total_bytes() > 0);
  while (needs_checking && sources.read_to(sources.lines_read() + 1)) sources.forget_lines();
}

}  // namespace weft
