// The options of weft-nmt and of Python's train_nmt, and what they start.
#include "common/options.h"
#include "common/trainers.h"
#include "common/training_options.h"
#include "dist/devices.h"
#include "io/input_file.h"
#include "models/seq2seq/train.h"
#include "tasks/metrics/evaluate.h"

namespace weft {
namespace {

// The options that name the files of each side.
class SideOptions {
 public:
  void add_options(Command& command) {
    command.option("--source", texts_, "A text to translate from (repeatable)");
    command.option("--target", target_.text, "The text to translate into, line for line").required();
    command.option("--valid-source", validation_, "Validation text, for each source");
    command.option("--valid-target", target_.validation, "Validation text")
        .default_text("some lines of the text");
    command.option("--source-vocab", vocabularies_,
                   "Know only the words of this file from weft-vocab, for each source");
    command.option("--target-vocab", target_.vocabulary, "The same for the target");
    command.option("--vocab", every_side_.vocabulary, "The same, with one file for every side");
    command.option("--source-vectors", vectors_, "Start from these word vectors, for each source");
    command.option("--target-vectors", target_.vectors, "The same for the target");
    command.option("--vectors", every_side_.vectors, "The same, with one file for every side");
    command.option("--source-spm", pieces_, "Cut words with this SentencePiece model, for each source");
    command.option("--target-spm", target_.pieces, "The same for the target");
  }

  // Throws a UsageError unless each kind of file was given for every source or for none.
  std::vector<SideFiles> sides() const {
    std::vector<SideFiles> all(texts_.size());
    const auto share_out = [&](const char* name, const std::vector<std::string>& paths,
                               std::string SideFiles::*file, bool is_needed = false) {
      if (paths.size() != all.size() && (is_needed || !paths.empty()))
        throw UsageError("there are {} of {} and {} of --source; give one for each source", paths.size(),
                         name, all.size());
      for (size_t side = 0; side < paths.size(); ++side) all[side].*file = paths[side];
    };
    if (!validation_.empty() && target_.validation.empty())
      throw UsageError("--valid-source needs --valid-target; add that");
    share_out("--source", texts_, &SideFiles::text);
    share_out("--valid-source", validation_, &SideFiles::validation, !target_.validation.empty());
    share_out("--source-vocab", vocabularies_, &SideFiles::vocabulary);
    share_out("--source-vectors", vectors_, &SideFiles::vectors);
    share_out("--source-spm", pieces_, &SideFiles::pieces);
    all.push_back(target_);

    const auto give_to_all = [&](const char* name, std::string SideFiles::*file) {
      const std::string& path = every_side_.*file;
      if (path.empty()) return;
      if (all.size() > 1 && check_input(path) == 0)
        throw UsageError("{} is read once for each side, but {} is a pipe or empty; name a file", name,
                         input_name(path));
      for (SideFiles& side : all) side.*file = path;
    };
    give_to_all("--vocab", &SideFiles::vocabulary);
    give_to_all("--vectors", &SideFiles::vectors);
    return all;
  }

 private:
  std::vector<std::string> texts_, validation_, vocabularies_, vectors_, pieces_;  // of the sources
  SideFiles target_, every_side_;
};

void add_shape_options(Command& command, NetworkShape& shape) {
  command.choice("--architecture", shape.architecture,
                 "The defaults here are the LSTM's; a Transformer's follow the size of the text");
  command.option("--size", shape.size, "Values in a word vector and in a state; follows the vectors")
      .at_least(1)
      .at_most(NetworkShape::largest_size);
  command.option("--layers", shape.layers, "Layers in an encoder and in the decoder")
      .at_least(1)
      .at_most(NetworkShape::most_layers);
  command.option("--hidden", shape.hidden, "transformer: units in a feed-forward layer")
      .at_least(1)
      .at_most(4 * NetworkShape::largest_size)
      .default_text("three times the size");
  command.choice("--encoder", shape.encoder, "Read a source both ways, or only from right to left");
  command.choice("--combiner", shape.combiner, "How the sources' last states become the decoder's first");
  command.choice("--attention", shape.attention, "How the decoder looks at each source");
  command.option("--window", shape.window, "local: the positions on either side")
      .at_least(1)
      .at_most(NetworkShape::widest_window);
  command.flag_pair(
      "feed", [&shape](bool on) { shape.feed = on; }, "Feed each step's output to the next",
      "Give the decoder only the words");
  command.flag_pair(
      "tie", [&shape](bool on) { shape.tie = on; }, "Use the target's word vectors in the output layer too",
      "Give the output layer vectors of its own");
  command.choice("--output-layer", shape.output,
                 "Class softmax, full softmax, or noise-contrastive estimation");
}

// Lets an option choose the layer or attention that it belongs to, and refuses one that can have no effect.
// Returns what the user has chosen, by the names of NetworkShape::options.
std::set<std::string> settle_shape_options(const Command& command, NetworkShape& shape) {
  std::set<std::string> chosen;
  for (const std::string name :
       {"size", "layers", "hidden", "encoder", "combiner", "attention", "window", "output-layer"}) {
    if (command.given("--" + name)) chosen.insert(name);
  }
  for (const std::string name : {"feed", "tie"}) {
    if (command.given("--" + name) || command.given("--no-" + name)) chosen.insert(name);
  }
  for (const char* name : {"--encoder", "--combiner", "--attention", "--window", "--feed", "--no-feed"})
    command.refuse_without(name, "--source");

  if (shape.attention == AttentionKind::none && command.given("--feed") && shape.feed)
    throw UsageError("without attention there is nothing to feed; leave out --feed");

  const auto imply = [&]<class Choice>(const char* name, const std::string& owner, Choice& member,
                                       Choice value) {
    if (!command.given(name)) return;
    if (!chosen.insert(owner).second && member != value)
      throw UsageError("{} belongs to --{} {}, not {}; leave it out", name, owner, name_of(value),
                       name_of(member));
    member = value;
  };
  imply("--window", "attention", shape.attention, AttentionKind::local);
  imply("--classes", "output-layer", shape.output, OutputKind::classes);
  imply("--class-file", "output-layer", shape.output, OutputKind::classes);
  imply("--negative", "output-layer", shape.output, OutputKind::nce);
  return chosen;
}

// As weft-eval computes it.
double corpus_bleu(const Names& hypotheses, const Names& references) {
  const std::unique_ptr<Metric> metric = make_metric(resolve_tokenization({}, {&references, 1}));
  Statistics sum;
  for (size_t line = 0; line < references.size(); ++line) {
    const std::string_view reference = references[line];
    metric->set_references({&reference, 1});
    sum.add(metric->count(hypotheses[line]));
  }
  return metric->score(sum);
}

class NmtTrainer {
 public:
  explicit NmtTrainer(Command& command) : command_(command) {
    settings_.counting.limits.min_count = 2;
    TrainingSettings& training = settings_.training;
    training.batch = 128;
    training.epochs = 15;
    training.learning_rate = 0.001;
    training.hold = 0.5;
    training.optimizer.clip = 5;
    training.dropout = 0.3;
    training.init_range = 0.1;

    command_.option("--log", log_path_, "Write a line of JSON for each check");
    command_.writes(".weft .safetensors");
    files_.add_options(command_);
    add_text_field_option(command_, settings_.text_fields);
    add_counting_options(command_, settings_.counting);
    command_
        .option("--pieces", settings_.pieces,
                "Cut the words of each side into this many pieces, by SentencePiece")
        .at_least(1)
        .at_most(1 << 20);
    command_.flag("--shared-pieces", settings_.shares_pieces, "Learn one set of pieces for all sides");
    command_
        .option("--max-length", settings_.max_length,
                "Skip lines with more tokens, or with no source cut them")
        .at_least(1)
        .at_most(1 << 16);
    command_.option("--parent", settings_.parent_path, "Start from this model").value_name("MODEL");
    add_shape_options(command_, settings_.shape);
    add_output_layer_options(command_, settings_.classes, settings_.noise_words);
    command_
        .option("--smoothing", settings_.smoothing,
                "full: the share of each target that is spread over all words")
        .at_least(0)
        .at_most(0.99)
        .default_text("0.1, or 0 with no source");
    command_.option("--forget-bias", settings_.forget_bias, "Where the forget gates' biases start")
        .at_least(-100)
        .at_most(100)
        .default_text("0 with attention and adam, or else 1");
    command_
        .option("--source-dropout", settings_.source_dropout, "Chance that a source is hidden from a line")
        .at_least(0)
        .at_most(0.99)
        .default_text("0");
    command_.flag("--variational-dropout", settings_.has_variational_dropout,
                  "lstm: drop the same units at every step of a line");
    command_
        .option("--embedding-dropout", settings_.embedding_dropout,
                "lstm: chance that a word's embedding is dropped from a batch")
        .at_least(0)
        .at_most(0.99)
        .default_text("0");
    command_
        .option("--weight-dropout", settings_.weight_dropout,
                "lstm: chance that a recurrent weight is dropped from a batch")
        .at_least(0)
        .at_most(0.99)
        .default_text("0");
    command_.option("--batch-tokens", settings_.batch_tokens, "transformer: target tokens in a step")
        .at_least(1)
        .at_most(1 << 24)
        .default_text("by the size of the text");
    command_.flag("--stream", is_stream_, "With no source: carry the state from line to line");
    command_.option("--bptt", stream_steps_, "--stream: the steps of a batch").at_least(1).at_most(1 << 16);
    add_training_options(
        command_, training,
        {"source-vectors", "encoder", "combiner", "attention", "decoder", "target-vectors", "output"});
    command_
        .option("--accumulate", training.accumulate, "Add up the gradients of this many batches in a step")
        .at_least(1)
        .at_most(1024);
    command_.choice("--valid-metric", settings_.validation_metric, "What decides which weights are kept");
    settings_.bleu = corpus_bleu;
    add_threads_option(command_);
    add_device_option(command_, device_);
  }

  void train() {
    settle_options();
    TrainingFiles files(command_.output(), log_path_, settings_.training.restart);
    train_translator(settings_, files, open_devices(device_));
  }

 private:
  void settle_options() {
    settings_.sides = files_.sides();
    settings_.shape.sources = static_cast<int>(settings_.sides.size()) - 1;
    settings_.chosen = settle_shape_options(command_, settings_.shape);
    for (const Option& option : command_.options()) {
      if (option.given()) settings_.given.insert(option.name().substr(2));
    }
    settings_.has_chosen_limits = command_.given("--min-count") || command_.given("--max-vocab");
    settings_.stream_steps = is_stream_ ? stream_steps_ : 0;
    if (settings_.shape.sources == 0 && !command_.given("--min-count"))
      settings_.counting.limits.min_count = 1;
    if (settings_.training.optimizer.kind == OptimizerKind::sgd) {
      if (!command_.given("--rate")) settings_.training.learning_rate = 0.5;
      if (!command_.given("--schedule")) settings_.training.schedule = Schedule::plateau;
    } else if (settings_.shape.is_transformer() && !command_.given("--schedule")) {
      settings_.training.schedule = Schedule::trapezoid;  // already, so that messages name it
    }
    refuse_contradictions();
    check_training_options(command_, settings_.training);
  }

  void refuse_contradictions() const {
    for (const char* name : {"--target-vocab", "--classes", "--class-file", "--forget-bias"})
      command_.refuse_both("--parent", name);
    if (settings_.shape.sources == 0) command_.refuse_both("--parent", "--init-range");
    for (const char* name :
         {"--source-vocab", "--target-vocab", "--source-spm", "--target-spm", "--pieces", "--parent"})
      command_.refuse_both("--vocab", name);
    for (const char* name : {"--source-vectors", "--target-vectors"}) command_.refuse_both("--vectors", name);
    command_.refuse_both("--source-spm", "--source-vocab");
    command_.refuse_both("--target-spm", "--target-vocab");
    command_.refuse_both("--stream", "--source");
    command_.refuse_both("--stream", "--max-length");
    command_.refuse_without("--bptt", "--stream");
    for (const char* name : {"--pieces", "--source"}) command_.refuse_without("--shared-pieces", name);
    for (const char* name : {"--source-vocab", "--target-vocab", "--source-spm", "--target-spm", "--parent"})
      command_.refuse_both("--shared-pieces", name);
    if (settings_.validation_metric == ValidationMetric::bleu && settings_.shape.sources == 0)
      throw UsageError("a language model has no BLEU; leave out --valid-metric");
    if (settings_.source_dropout > 0 && settings_.shape.sources < 2)
      throw UsageError(
          "--source-dropout never hides a line's only source; give two sources or more, or leave it out");
  }

  Command& command_;
  NmtSettings settings_;
  SideOptions files_;
  bool is_stream_ = false;
  Index stream_steps_ = 35;
  DeviceChoice device_;
  std::string log_path_;
};

}  // namespace

std::function<void()> declare_nmt_trainer(Command& command) {
  return [trainer = std::make_shared<NmtTrainer>(command)] { trainer->train(); };
}

}  // namespace weft
