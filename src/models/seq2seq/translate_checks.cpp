// Checks that the options and the models of a translation go together.
#include <algorithm>

#include "models/seq2seq/translate.h"

namespace weft {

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
    if (settings.needs_alignments() && !model.network->shape.attends())
      throw UsageError("{}: this model has no attention; leave out {} and {}", name, option_name("align"),
                       option_name("replace-unk"));
    if (settings.needs_alignments() &&
        !std::ranges::equal(std::span(model.languages).first(model.sources()),
                            std::span(models.front()->languages).first(model.sources()), {},
                            &Language::pieces, &Language::pieces))
      throw UsageError("{}: it cuts the sources into other pieces than {}; leave out {} and {}", name,
                       first_name, option_name("align"), option_name("replace-unk"));
  }
}

}  // namespace weft
