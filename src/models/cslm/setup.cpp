// Reads the texts, vectors, parent and back-off model of a run, and initialises its network.
#include "models/cslm/setup.h"

#include <algorithm>
#include <cmath>

#include "io/read_vectors.h"
#include "models/cslm/shortlist.h"
#include "models/ngram/arpa.h"
#include "models/ngram/piece_text.h"

namespace weft {
namespace {

void require_nonempty(Index words, const std::vector<std::string>& paths) {
  if (words == 0) throw Error("{}: there are no words in it; check the file", corpus_name(paths));
}

}  // namespace

double extra_dropout(double weights, double tokens, double passes) {
  // Counting more than the default network's weights makes larger networks worse on the Penn Treebank.
  constexpr double most_weights = 7 * 256 * 1024, weights_per_token = 2;
  constexpr double per_doubling = 0.08, most = 0.28, short_run = 5, long_run = 20;
  const double doublings =
      std::log2(std::max(1.0, std::min(weights, most_weights) / (weights_per_token * tokens)));
  return std::min(per_doubling * doublings, most) *
         std::clamp((passes - short_run) / (long_run - short_run), 0.0, 1.0);
}

CslmSetup::CslmSetup(CslmSettings given, Checkpoint& checkpoint)
    : settings(std::move(given)), checkpoint_(checkpoint) {
  checkpoint.check_inputs(all_inputs());
  if (!settings.parent_path.empty()) read_parent();
  if (!settings.vectors_path.empty()) read_pretrained_vectors();
  read_backoff();
  if (settings.analog) analog_weights(settings.architecture, *settings.analog);  // throws if they do not suit
  Metadata known = options();
  if (settings.lowers_rate_of_long_run) known.erase("rate");
  if (settings.raises_dropout_on_small_text) known.erase("dropout");
  checkpoint.require_options(known);
  if (model) {
    read_texts_for_parent();
  } else {
    read_texts_and_make_model();
  }
  if (settings.lowers_rate_of_long_run) lower_rate();
  if (settings.raises_dropout_on_small_text) raise_dropout();
  checkpoint.require_options(options());
  if (vectors_)
    init_from_vectors(*std::exchange(vectors_, std::nullopt), settings.vectors_path, model->vocab,
                      model->weights[model->embedding]);
  if (backoff) report_coverage();
  if (settings.analog) model = std::make_shared<CslmModel>(on_devices(*model, *settings.analog));
}

Metadata CslmSetup::options() const {
  Metadata all = settings.architecture.options();
  describe(settings.training, all);
  if (!settings.has_plain_defaults) all.try_emplace("rare-word-decay", "0");
  all["self-normalize"] = fmt::format("{}", settings.output.self_normalization);
  if (settings.architecture.output == OutputKind::nce)
    all["negative"] = std::to_string(settings.output.noise_words);
  if (settings.has_class_inputs) all["class-inputs"] = "true";
  if (backoff) all[backoff_option] = backoff_checksum_;
  if (settings.analog) record_settings(*settings.analog, all);
  return all;
}

std::vector<std::string> CslmSetup::all_inputs() const {
  std::vector<std::string> paths = settings.source.paths.empty() ? Names{"-"} : settings.source.paths;
  paths.insert(paths.end(), settings.validation_paths.begin(), settings.validation_paths.end());
  for (const std::string& path : {settings.source.vocabulary_path, settings.vectors_path,
                                  settings.parent_path, settings.classes.path, settings.backoff_path}) {
    if (!path.empty()) paths.push_back(path);
  }
  return paths;
}

std::uint64_t CslmSetup::key(StepState::Purpose purpose) const {
  return StepState{.seed = settings.training.seed}.key(purpose, 0);
}

void CslmSetup::read_parent() {
  model = std::make_shared<CslmModel>(ModelFile::read(settings.parent_path));
  require_parent_options(settings.chosen, settings.architecture.options(), model->architecture.options(),
                         settings.parent_path);
  settings.architecture = model->architecture;
  if (model->analog && !settings.analog) {
    throw UsageError(
        "{}: this model is analog; give its {} options again to go on with its devices, or {} to leave "
        "them",
        input_name(settings.parent_path), option_name("analog"), option_name("analog", "float"));
  }
}

void CslmSetup::read_backoff() {
  if (settings.architecture.shortlist == 0) {
    if (settings.backoff_path.empty()) return;
    throw UsageError("{} is for a model with a shortlist; add {}, or leave it out", option_name("backoff"),
                     option_name("shortlist"));
  }
  if (settings.backoff_path.empty())
    throw UsageError("a shortlist needs a model for the other words; give one from weft-ngram with {}",
                     option_name("backoff"));
  backoff = std::make_shared<BackoffModel>(read_backoff_model(settings.backoff_path));
  backoff_checksum_ = backoff->checksum();
  if (pieces_of(*backoff))
    throw Error("{}: this model scores pieces, and a shortlist needs words; make one without {} or {}",
                input_name(settings.backoff_path), option_name("pieces"), option_name("spm"));
  if (backoff->end() == backoff->unknown())
    throw Error("{}: a model without </s> cannot end a sentence; make one with weft-ngram",
                input_name(settings.backoff_path));
}

// By the square root of the number of steps, and rounded to four decimals.
void CslmSetup::lower_rate() {
  constexpr double most_steps_at_full_rate = 20'000, unit = 1e4;
  TrainingSettings& chosen = settings.training;
  const auto steps = static_cast<double>(chosen.steps(divide_up(training->examples(), chosen.batch)));
  const double rate = chosen.learning_rate * std::sqrt(std::min(1.0, most_steps_at_full_rate / steps));
  chosen.learning_rate = std::max(std::round(rate * unit) / unit, CslmSettings::plain_rate);
}

// Rounded to two decimals. Of a corpus, no more tokens count than the run takes.
void CslmSetup::raise_dropout() {
  constexpr double unit = 100;
  TrainingSettings& chosen = settings.training;
  const Index batches = divide_up(training->examples(), chosen.batch);
  const double epochs = static_cast<double>(chosen.steps(batches)) / static_cast<double>(batches);
  double weights = 0, examples = 0, tokens = 0;
  for (size_t i = 0; i < model->layers.size(); ++i)
    weights += static_cast<double>(model->columns(i) * model->columns(i + 1));
  for (const CorpusShare share : training->shares) {
    const double taken = epochs * static_cast<double>(share.taken);
    examples += taken;
    tokens += std::min(taken, static_cast<double>(share.size));
  }
  const double dropout = chosen.dropout + extra_dropout(weights, tokens, examples / tokens);
  chosen.dropout = std::round(dropout * unit) / unit;
}

void CslmSetup::report_coverage() const {
  const Id listed = model->shortlist_size();
  const StoredText& text = training->ids;
  Index covered = 0;
  text.visit([&](std::span<const Id> piece) {
    covered += std::count_if(piece.begin(), piece.end(), [&](Id id) { return id < listed; });
  });
  note("the shortlist of {} words covers {:.2f}% of the training tokens", show_count(listed),
       100 * static_cast<double>(covered) / static_cast<double>(text.size()));
  Index lacking = 0;
  for (Id id = 0; id < listed; ++id) lacking += backoff->words().find(model->vocab.words[id]) == no_word;
  if (lacking > 0) {
    warn(
        "{}: it lacks {} of the shortlist's words, which therefore count as unknown; estimate it on a text "
        "that has them",
        input_name(settings.backoff_path), show_count(lacking));
  }
}

void CslmSetup::read_pretrained_vectors() {
  vectors_ = read_vectors(settings.vectors_path).vectors;
  if (settings.chosen.contains("size") && vectors_->size != settings.architecture.size) {
    throw UsageError("{}: these vectors have size {}, not {}; leave {} out",
                     input_name(settings.vectors_path), vectors_->size, settings.architecture.size,
                     option_name("size"));
  }
  settings.architecture.size = vectors_->size;
}

// `end` is the id of </s> among the words.
void CslmSetup::split_off_validation(StoredText text, const WordTable& words, Id end) {
  const Index window_memory = choose_window_memory(text.size(), settings.source.memory, checkpoint_);
  if (window_memory > 0) text.spill();
  if (settings.validation_paths.empty()) {
    validation = hold_out(text, end, key(StepState::hold_out));
    note("no {} was given, so validation holds out {} of the lines", option_name("valid"),
         show_count(std::count(validation.begin(), validation.end(), end)));
    if (backoff) remap_ids(validation, words, backoff->words());
  } else {
    validation =
        number_text(settings.validation_paths, backoff ? backoff->words() : words, settings.source.format)
            .ids;
    const Index lines = std::count(validation.begin(), validation.end(), backoff ? backoff->end() : end);
    require_nonempty(std::ssize(validation) - lines, settings.validation_paths);
  }
  std::vector<CorpusShare> shares = weigh_corpora(text.file_ends(), settings.corpus_weights);
  training = TrainingText{std::move(text), std::move(shares), window_memory};
}

void CslmSetup::read_texts_for_parent() {
  const ModelVocabulary& vocab = model->vocab;
  StoredText text = store_text(settings.source, vocab.words);
  require_nonempty(text.size() - text.lines(), settings.source.paths);
  split_off_validation(std::move(text), vocab.words, vocab.end);
}

void CslmSetup::read_texts_and_make_model() {
  SentencesIn<StoredText> corpus = store_sentences(settings.source);
  const Vocabulary& vocabulary = corpus.vocabulary;
  split_off_validation(std::move(corpus.text), vocabulary.words(), end_id);
  std::vector<Id> classes;
  if (backoff) classes = shortlist_classes(vocabulary, settings.architecture.shortlist, *backoff);
  if (!backoff && settings.architecture.output == OutputKind::classes)
    classes = find_classes(settings.classes, vocabulary, *training);
  model = std::make_shared<CslmModel>(settings.architecture,
                                      ModelVocabulary(vocabulary, classes, corpus.oov_types),
                                      settings.training.init_range, key(StepState::initialization));
  remap_ids(training->ids, vocabulary.words(), model->vocab.words);
  if (!backoff) remap_ids(validation, vocabulary.words(), model->vocab.words);
}

}  // namespace weft
