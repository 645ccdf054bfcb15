// weft-score: prints what models make of a text, or adds their scores to an n-best list.
#include <unistd.h>

#include "api/open.h"
#include "common/options.h"
#include "common/score_printer.h"
#include "common/tool.h"
#include "common/training_options.h"
#include "decode/mixture.h"
#include "tasks/score/score_nbest.h"

namespace weft {
namespace {

class ScoreTool : public Tool {
 public:
  ScoreTool()
      : Tool("weft-score",
             "Score text or an n-best list: the natural log of each line's probability, summed over its "
             "words and its end. Higher is better.",
             "weft-score -m lm.weft --perplexity test.txt") {
    option("text", texts_, "Files with a sentence on each line").default_text("stdin");
    add_text_field_option(*this, text_fields_);
    flag("--skip-broken", records_.skips_broken,
         "Skip and count broken records, and do not stop at the first");
    writes(record_endings);
    option("-m,--model", models_,
           "A .weft or ARPA file, or a Hugging Face folder (repeatable: a column each)")
        .required();
    option("--spm", loading_.pieces_path, "The SentencePiece model of an ARPA file whose words are pieces");
    option("--backoff", backoffs_, "The back-off model of a shortlist model (repeatable)");
    const auto set_mix = [&](const std::string& list) { mix_ = parse_mix(list); };
    custom_option("--mix", set_mix, "Mix the models into one, with weights such as 0.7,0.3")
        .value_name("LIST");
    option("--tune", tuning_text_, "Mix them with the weights that suit this held-out text");
    option("--source", sources_, "What the text translates, or none (repeatable)");
    flag("--keyed", keyed_, "Pass each line's first token through, unscored");
    flag("--nbest", options_.nbest, "The text is an n-best list: add a feature for each model");
    option("--name", features_.names, "The name of a new feature (repeatable)")
        .value_name("NAME")
        .default_text("Weft0, Weft1, ...");
    option("--length", features_.length, "Add the number of words too, under this name").value_name("NAME");
    option("--cost", features_.costs, "Kaldi's costs for the list, such as ac_cost (repeatable)");
    add_scoring_options();
    add_analog_options(*this, analog_, "Put the hidden layers of a network on this device");
    add_analog_output_option(*this, analog_);
    option("--seed", analog_.seed, "Fixes the analog noise and devices")
        .default_text("an analog model's own, or 1");
    add_prompt_option(*this, loading_);
    add_precision_option(*this, loading_);
    add_threads_option(*this);
    add_device_option(*this, device_);
  }

  void score() {
    if (texts_.empty()) texts_ = {"-"};
    if (const auto field = choice_named<Field>(annotation_); field && options_.fields.empty())
      options_.fields = {*field};
    check_usage();
    if (options_.nbest) features_.resolve(columns());
    if (given("--annotate")) records_.annotation = annotation_for(annotation_, options_, columns());
    OutputFile out(output());
    check_inputs(texts_);
    if (options_.nbest) {
      SourceReader sources(sources_, parallel_formats(text_fields_, sources_.size()));
      const Scorers scorers = open_columns();
      if (keyed_) sources.join_by_key();
      score_nbest(scorers, texts_.front(), sources, features_, options_, out);
    } else {
      SentenceReader text(texts_, keyed_, sources_, text_fields_, records_, copies_records());
      const Scorers scorers = open_columns();
      if (has_stdin(texts_) && isatty(STDIN_FILENO) != 0) note("type one sentence a line");
      score_text(scorers, text, options_, out);
    }
    out.commit();
  }

 private:
  void add_scoring_options() {
    const auto set_fields = [&](const std::string& list) { options_.fields = parse_fields(list); };
    custom_option("--fields", set_fields, "Columns, of logprob,mean,tokens,oov,text,perplexity")
        .value_name("LIST")
        .default_text("logprob");
    option("--annotate", annotation_, "Copy each record, with those as a new field of this name")
        .value_name("NAME");
    option("--max-perplexity", options_.max_perplexity,
           "Keep only lines or records with at most this perplexity")
        .above(0);
    option("--min-perplexity", options_.min_perplexity, "The same with at least this").at_least(0);
    flag("--per-word", options_.per_word, "Print each token, its score and the model's best word");
    flag("--perplexity", options_.perplexity, "Print only the perplexity of the whole text");
    option("--next", options_.next_words, "Print the most probable words to follow each line")
        .at_least(1)
        .value_name("K");
    flag("--log10", options_.log10, "Print logarithms to base 10, not natural ones");
    const auto set_unknowns = [&](const std::string& name) {
      options_.unknowns = name == "shared" ? Unknowns::shared : Unknowns::plain;
    };
    custom_option("--unk", set_unknowns, "An unknown word gets its share of P(<unk>), or all of it")
        .one_of({"shared", "plain"})
        .default_text("shared, or plain with --perplexity");
    flag("--no-bos", options_.no_start, "Add no <s> before a line");
    flag("--no-eos", options_.no_end, "Add no </s> after a line");
    flag("--stream", options_.stream, "Carry an LSTM language model's state from line to line");
    flag("--unnormalized", options_.unnormalized, "Skip the softmax of an NCE or self-normalised model");
  }

  bool is_mixture() const { return !mix_.empty() || !tuning_text_.empty(); }
  bool copies_records() const {
    return given("--annotate") || (options_.filters() && options_.fields.empty());
  }
  size_t columns() const { return is_mixture() ? 1 : models_.size(); }
  static bool has_stdin(const Names& paths) { return std::ranges::count(paths, "-") > 0; }

  void check_usage() const {
    refuse_both("--mix", "--tune");
    refuse_both("--tune", "--source");
    refuse_both("--analog-output", "--unnormalized");
    for (const char* name : {"--per-word", "--perplexity", "--next", "--nbest"})
      refuse_both("--annotate", name);
    if (given("--annotate") && annotation_.empty())
      throw UsageError("--annotate is empty; name the new field");
    refuse_without("--skip-broken", "--text-field");
    refuse_both("--skip-broken", "--nbest");
    if (!copies_records()) check_output_name(output(), options_.nbest ? "" : ".tsv");
    for (const char* name : {"--name", "--length", "--cost"}) refuse_without(name, "--nbest");
    check_options(options_, columns());
    if (options_.nbest && texts_.size() > 1)
      throw UsageError("--nbest takes one list, since each has its own ids; score them one by one");
    if (options_.nbest && sources_.empty() && !text_fields_.empty())
      throw UsageError("an n-best list has no fields; leave out --text-field");
    if (keyed_ && std::ranges::count(text_fields_, "none") < std::ssize(text_fields_))
      throw UsageError("records have no keys; leave out --keyed or --text-field");
    if (!mix_.empty() && mix_.size() != models_.size()) {
      throw UsageError(
          "the models and the weights of --mix differ in number, {} and {}; give a weight for each model",
          models_.size(), mix_.size());
    }
    if (is_mixture() && options_.unnormalized)
      throw UsageError("a mixture needs true probabilities; leave out --unnormalized");
    const char* const rival = has_stdin(models_)    ? "a model"
                              : has_stdin(sources_) ? "a source"
                              : tuning_text_ == "-" ? "--tune"
                                                    : nullptr;
    if (rival != nullptr && has_stdin(texts_))
      throw UsageError("stdin cannot hold both {} and the text; name a file for one of them", rival);
  }

  Scorers open_models(ScorerLoader& loader) const {
    Scorers scorers = loader.load(models_);
    const bool has_translator =
        std::ranges::any_of(scorers, [](const auto& each) { return each->sources() > 0; });
    if (!tuning_text_.empty() && has_translator)
      throw UsageError("--tune has no sources for a translation model; give the weights with --mix");
    ScoreOptions asked = options_;
    if (is_mixture() && std::ranges::any_of(scorers, &Scorer::supports_streaming))
      asked.stream = false;  // the rest start each line afresh
    for (size_t i = 0; i < scorers.size(); ++i)
      asked.check(*scorers[i], input_name(models_[i]), columns(), static_cast<int>(sources_.size()));
    if (!sources_.empty() && !has_translator)
      throw UsageError("a language model takes 0 sources, not {}; leave out --source", sources_.size());
    return scorers;
  }

  Scorers open_columns() const {
    check_models(models_);
    std::optional<SentenceReader> tuning;
    if (!tuning_text_.empty())
      tuning.emplace(std::vector{tuning_text_}, keyed_, sources_, text_fields_,
                     RecordOptions{.skips_broken = records_.skips_broken});
    if (device_.kind != DeviceChoice::Kind::automatic) open_device(device_);  // a wrong one fails early
    ScorerLoader loader([&] { open_device(device_); }, backoffs_, analog_, loading_);
    Scorers scorers = open_models(loader);
    // Beside a GPU, malloc is a bottleneck. On the CPU this would also retain outgrown activations.
    if (!device_is_host()) keep_freed_memory();
    if (options_.unnormalized) warn("these scores are unnormalised, and only close to log probabilities");
    if (!is_mixture()) return scorers;

    std::vector<double> weights = mix_;
    if (tuning) {
      const std::string found = tune_mix(scorers, *tuning, options_);
      say(fmt::format("tuned on {}: --mix {}", tuning->name(), found));
      weights = parse_mix(found);
      if (options_.stream) scorers = open_models(loader);  // the text must not go on from the tuning text
    }
    Scorers mixture;
    mixture.push_back(make_mixture(std::move(scorers), weights, options_.shares_unknown()));
    return mixture;
  }

  Names models_, backoffs_, texts_, sources_, text_fields_;
  std::vector<double> mix_;  // a weight for each model, or none
  std::string tuning_text_, annotation_;
  RecordOptions records_;
  bool keyed_ = false;
  ScoreOptions options_;
  NewFeatures features_;
  AnalogRequest analog_;
  LoadOptions loading_;
  DeviceChoice device_;
};

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  weft::ScoreTool tool;
  return tool.run(argc, argv, [&] { tool.score(); });
}
