// The whole job of weft-translate.
#include "nmt/translate.h"

#include <numeric>

#include "base/input_file.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "base/stopwatch.h"
#include "base/terminal.h"
#include "nmt/source_numbering.h"

namespace weft {
namespace {

bool needs_alignments(const TranslationRequest& request) {
  return request.form.shows_alignments || request.form.replaces_unknown;
}

SearchSettings search_for(const TranslationRequest& request) {
  SearchSettings settings = request.search;
  settings.beam = std::max(settings.beam, request.form.top);
  settings.aligns = needs_alignments(request);
  return settings;
}

// A hypothesis has a score for each word on the device, and as many offers as the beam is wide on the host.
Index lines_at_once(const TranslationModel& model, const TranslationRequest& request) {
  constexpr Index scores_like_an_offer = 16;
  const Index beam = search_for(request).beam;
  const Index rows = rows_of_scores_at_once(model.network.output.words() + scores_like_an_offer * beam);
  return std::clamp<Index>(rows / beam, 1, request.batch);
}

class Translator {
 public:
  Translator(const Ensemble& models, const TranslationRequest& request)
      : sources_(models.front()->sources()),
        search_(models, search_for(request)),
        batch_(lines_at_once(*models.front(), request)),
        warned_(sources_) {
    for (const auto& model : models) numberings_.emplace_back(*model, request.max_input, warned_);
  }

  std::vector<std::vector<Hypothesis>> translate(std::span<const SourceLine> lines) {
    std::vector<NumberedLines> ids;
    std::vector<Index> lengths(lines.size()), order(lines.size());
    for (SourceNumbering& numbering : numberings_) ids.push_back(numbering.number(lines));
    for (Index at = 0; at < ids.front().size(); ++at)
      lengths[at / sources_] = std::max(lengths[at / sources_], std::ssize(as_source(ids.front()[at])));
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](Index line) { return lengths[line] == 0; });
    std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return lengths[a] > lengths[b]; });

    std::vector<std::vector<Hypothesis>> results(lines.size());
    for (std::span<const Index> rest = order; !rest.empty();) {
      const std::span<const Index> batch = rest.first(std::min(batch_, std::ssize(rest)));
      rest = rest.subspan(batch.size());
      std::vector<std::vector<Hypothesis>> found = search_.translate(sources_of(batch, ids));
      for (size_t i = 0; i < batch.size(); ++i) results[batch[i]] = std::move(found[i]);
    }
    return results;
  }

 private:
  std::vector<std::vector<Line>> sources_of(std::span<const Index> batch,
                                            const std::vector<NumberedLines>& ids) const {
    std::vector<std::vector<Line>> sources(ids.size());
    for (size_t model = 0; model < ids.size(); ++model) {
      for (const Index line : batch) {
        for (int side = 0; side < sources_; ++side)
          sources[model].push_back(as_source(ids[model][line * sources_ + side]));
      }
    }
    return sources;
  }

  int sources_;
  BeamSearch search_;
  Index batch_;
  std::vector<SourceWarnings> warned_;
  std::vector<SourceNumbering> numberings_;
};

bool cut_alike(const TranslationModel& first, const TranslationModel& second) {
  return std::equal(first.languages.begin(), first.languages.end() - 1, second.languages.begin(),
                    [](const Language& a, const Language& b) {
                      return (a.pieces ? a.pieces->bytes() : "") == (b.pieces ? b.pieces->bytes() : "");
                    });
}

}  // namespace

Ensemble open_ensemble(const std::vector<std::string>& paths, int sources,
                       const TranslationRequest& request) {
  Ensemble models;
  for (const std::string& path : paths) {
    const TranslationModel& model =
        *models.emplace_back(std::make_unique<const TranslationModel>(ModelFile::read(path)));
    const std::string name = input_name(path), first_name = input_name(paths.front());
    if (model.sources() == 0)
      throw Error("{}: this is a language model, which has no source; use it with weft-score", name);
    if (model.sources() != sources)
      throw UsageError(
          "{}: this model needs {} source{}, not {}; give --source for each, with 'none' for one that is "
          "absent",
          name, model.sources(), model.sources() == 1 ? "" : "s", sources);
    if (!model.target().has_words_of(models.front()->target()))
      throw Error(
          "{}: its target vocabulary is not that of {}; train the models of an ensemble on the same target "
          "text, or with the same --target-vocab or --target-spm",
          name, first_name);
    if (needs_alignments(request) && !model.network.shape.attends())
      throw UsageError("{}: this model has no attention; leave out --align and --replace-unk", name);
    if (needs_alignments(request) && !cut_alike(model, *models.front()))
      throw UsageError(
          "{}: it cuts the sources into other pieces than {}; leave out --align and --replace-unk", name,
          first_name);
  }
  return models;
}

void translate_text(const Ensemble& models, SourceReader& text, const TranslationRequest& request,
                    OutputFile& out) {
  constexpr Index batches_sorted_together = 16;
  const bool shows_results = goes_to_terminal(out);
  const Stopwatch clock;
  Translator translator(models, request);
  std::optional<Progress> progress(std::in_place, "translating", text.total_bytes(), "bytes");
  for (std::span<const SourceLine> lines;
       !(lines = text.next_batch(batches_sorted_together * request.batch)).empty();) {
    const std::vector<std::vector<Hypothesis>> results = translator.translate(lines);
    for (size_t i = 0; i < lines.size(); ++i)
      print_translations(lines[i].number - 1, lines[i].sources, results[i], models, request.form, out);
    out.flush();
    if (!shows_results && !text.is_paused()) progress->update(text.bytes_read());
  }
  progress.reset();
  if (!shows_results)
    note("{} lines in {:.3f} s, loading left out", show_count(text.lines_read()), clock.seconds());
}

}  // namespace weft
