// The options of weft-ngram and of Python's train_ngram, and what they start.
#include <algorithm>

#include "common/options.h"
#include "common/trainers.h"
#include "decode/mixture.h"
#include "models/ngram/arpa.h"
#include "models/ngram/editable_model.h"
#include "models/ngram/kneser_ney.h"
#include "models/ngram/piece_text.h"
#include "models/ngram/quantize.h"
#include "models/ngram/scorer.h"
#include "tasks/score/score.h"

namespace weft {
namespace {

std::vector<Index> parse_thresholds(std::string list) {
  std::replace(list.begin(), list.end(), ',', ' ');
  std::vector<Index> thresholds;
  for (const std::string_view item : split_tokens(list))
    thresholds.push_back(parse_number<Index>(item).value_or(-1));
  if (thresholds.empty() || thresholds[0] < 0 || !std::is_sorted(thresholds.begin(), thresholds.end()))
    throw UsageError("expected a count for each order, none below the one before it, such as 0,0,1");
  return thresholds;
}

class NgramTrainer {
 public:
  explicit NgramTrainer(Command& command) : command_(command) {
    source_.limits.min_count = 1;
    command_.option("--order", order_, "Words in the longest n-grams").at_least(1).at_most(max_ngram_order);
    command_
        .custom_option(
            "--prune", [&](const std::string& list) { thresholds_ = parse_thresholds(list); },
            "For each order, drop n-grams seen no more often, such as 0,0,1")
        .value_name("COUNTS");
    command_
        .option("--prune-entropy", limits_.threshold,
                "Drop n-grams that lower the perplexity by a smaller share, such as 1e-8")
        .above(0);
    command_.option("--max-ngrams", max_ngrams_, "Keep only this many n-grams, by relative entropy")
        .at_least(1);
    command_.option("--from", from_, "Start from this ARPA or binary model, not from text (repeatable)")
        .value_name("MODEL");
    command_
        .custom_option(
            "--mix", [&](const std::string& list) { mix_ = parse_mix(list); },
            "Interpolate those models, with weights such as 0.7,0.3")
        .value_name("LIST");
    command_.option("--tune", tuning_text_, "Interpolate them with the weights that suit this held-out text");
    command_
        .custom_option(
            "--quantize", [](const std::string&) {}, "Store each value of a .weft model in 8 bits")
        .one_of({"int8"});
    command_
        .option("--pieces", piece_count_, "Learn this many SentencePiece pieces, and model those, not words")
        .at_least(1)
        .at_most(1 << 20);
    command_.option("--spm", pieces_path_, "The same with the pieces of this SentencePiece model");
    command_.writes(".arpa .weft");
    add_corpus_options(command_, source_);
    add_threads_option(command_);
  }

  void train() {
    check_options();
    OutputFile out(command_.output());
    if (command_.given("--spm")) pieces_ = PieceModel::read(pieces_path_);
    BackoffModel model = make_model();
    if (is_binary()) {
      ModelFile file = (command_.given("--quantize") ? quantize(model) : std::move(model)).into_file();
      if (pieces_) pieces_->save(file, ngram_side);
      file.write(out);
    } else {
      export_arpa(model, out);
    }
    out.commit();
  }

 private:
  bool prunes_by_entropy() const { return limits_.threshold > 0 || max_ngrams_; }

  bool is_binary() const { return format_ending(command_.output()) == ".weft"; }

  BackoffModel estimate() {
    if (!pieces_ && piece_count_ == 0) return estimate_kneser_ney(source_, order_, thresholds_);
    return estimate_kneser_ney(source_, order_, thresholds_, [&](Index memory) {
      if (pieces_)
        return store_pieces(TextBlocks(source_.paths, TextBlocks::usual_block_size, source_.format), *pieces_,
                            source_, memory);
      RereadableText text(source_.paths, source_.temp_dir, source_.format);
      pieces_ = learn_pieces(text.pass("sampling"), piece_count_, corpus_name(source_.paths));
      note("{} pieces", show_count(pieces_->size()));
      return store_pieces(text.pass("reading"), *pieces_, source_, memory);
    });
  }

  // All the models must have the pieces of --spm, or else those of the first, if it has any.
  BackoffModel read_model(size_t index) {
    const std::string name = input_name(from_[index]);
    BackoffModel model = read_backoff_model(from_[index]);
    if (pieces_) {
      require_pieces(model, name, *pieces_);
    } else if ((pieces_ = pieces_of(model))) {
      if (index > 0)
        throw Error("{}: this model has pieces, and {} has none; give it first if both are of these pieces",
                    name, input_name(from_.front()));
      if (!is_binary())
        throw UsageError(
            "{}: an ARPA file would lose this model's pieces; end the output's name in .weft, or "
            "name their file with --spm",
            name);
    }
    return model;
  }

  BackoffModel make_model() {
    if (from_.empty()) {
      if (!prunes_by_entropy()) return estimate();
      EditableModel estimated(estimate());
      return prune(std::move(estimated));
    }
    const bool restricts = !source_.vocabulary_path.empty();
    if (from_.size() == 1 && !restricts && !prunes_by_entropy() && !command_.given("--order"))
      return read_model(0);
    check_inputs(from_);
    if (!restricts) return prune(read_and_mix());
    const Vocabulary kept = read_vocabulary(LineReader(source_.vocabulary_path), {.min_count = 0});
    EditableModel restricted = restrict_vocabulary(read_and_mix(), kept.words());
    if (restricted.words.size() <= 3)  // the special tokens
      throw Error("{}: the model has none of these words; check that this is the right file",
                  input_name(source_.vocabulary_path));
    return prune(std::move(restricted));
  }

  EditableModel read_and_mix() {
    std::optional<SentenceReader> text;
    if (!tuning_text_.empty())
      text.emplace(Names{tuning_text_}, /*keyed=*/false, Names(),
                   command_.given("--text-field") ? Names{source_.format.field} : Names());
    std::vector<EditableModel> models;
    Scorers scorers;
    for (size_t i = 0; i < from_.size(); ++i) {
      BackoffModel model = read_model(i);
      models.emplace_back(model);
      if (text) scorers.push_back(make_ngram_scorer(std::move(model), pieces_ ? &*pieces_ : nullptr));
    }
    if (models.size() == 1) return std::move(models.front());
    if (!text) return interpolate_models(models, mix_);
    const std::string found = tune_mix(std::exchange(scorers, {}), *text, {.unknowns = Unknowns::plain});
    note("tuned on {}: --mix {}", text->name(), found);
    return interpolate_models(models, parse_mix(found));
  }

  BackoffModel prune(EditableModel model) const {
    PruningLimits limits = limits_;
    limits.ngrams = max_ngrams_.value_or(limits.ngrams);
    if (command_.given("--order")) limits.order = order_;
    if (command_.given("--order") && order_ > model.order())
      warn("the order stays {}, since --order can only lower it", model.order());
    BackoffModel result = prune_model(std::move(model), limits).to_backoff_model();
    for (int length = 0; const NgramLevel& level : result.levels())
      note("{} {}-grams in the result", show_count(level.size()), ++length);
    return result;
  }

  void check_options() const {
    if (parse_number<Index>(command_.output()))  // as lmplz takes the order
      throw UsageError("-o names the output; write --order {0} for the order, or -o ./{0} for such a file",
                       command_.output());
    for (const char* name : {"--prune", "--min-count", "--max-vocab", "--memory", "--pieces"})
      command_.refuse_both("--from", name);
    command_.refuse_both("--pieces", "--spm");
    for (const char* name : {"--vocab", "--min-count", "--max-vocab"}) {
      command_.refuse_both("--pieces", name);
      if (from_.empty()) command_.refuse_both("--spm", name);
    }
    if (command_.given("--pieces") && !is_binary())
      throw UsageError("an ARPA file would lose the pieces; end the output's name in .weft, or use --spm");
    if (tuning_text_.empty()) command_.refuse_both("--from", "--text-field");
    command_.refuse_both("--mix", "--tune");
    const bool mixes = !mix_.empty() || !tuning_text_.empty();
    if (mixes && from_.size() < 2)
      throw UsageError("a mixture needs two or more models; give --from once for each");
    if (!mixes && from_.size() > 1)
      throw UsageError("several models need weights; give them with --mix, or a held-out text with --tune");
    if (!mix_.empty() && mix_.size() != from_.size())
      throw UsageError(
          "the models and the weights of --mix differ in number, {} and {}; give a weight for each model",
          from_.size(), mix_.size());
    if (command_.given("--from") && !source_.paths.empty())
      throw UsageError("--from reads no text; leave {} out, or name the output with -o", source_.paths[0]);
    if (command_.given("--quantize") && !is_binary())
      throw UsageError(
          "only a binary model can be quantised; end the output's name in .weft, or leave out --quantize");
    if (std::ssize(thresholds_) > order_)
      throw UsageError("--prune has {} counts, but the order is {}; give fewer", thresholds_.size(), order_);
    // lmplz takes "--prune 0 0 1", which here would name the texts 0 and 1.
    if (thresholds_.size() == 1 &&
        std::any_of(source_.paths.begin(), source_.paths.end(), parse_number<Index>))
      throw UsageError(
          "--prune takes one list, such as 0,0,1; write ./ before a text whose name is a number");
  }

  Command& command_;
  CorpusSource source_;
  int order_ = 5;
  std::vector<Index> thresholds_;
  PruningLimits limits_;
  std::optional<Index> max_ngrams_;
  Names from_;
  std::vector<double> mix_;
  std::string tuning_text_, pieces_path_;
  int piece_count_ = 0;
  std::optional<PieceModel> pieces_;  // once they are known
};

}  // namespace

std::function<void()> declare_ngram_trainer(Command& command) {
  return [trainer = std::make_shared<NgramTrainer>(command)] { trainer->train(); };
}

}  // namespace weft
