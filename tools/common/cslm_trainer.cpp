// The options of weft-cslm and of Python's train_cslm, and what they start.
#include <cmath>
#include <optional>

#include "common/options.h"
#include "common/trainers.h"
#include "common/training_options.h"
#include "dist/devices.h"
#include "models/cslm/train.h"

namespace weft {
namespace {

class CslmTrainer {
 public:
  explicit CslmTrainer(Command& command) : command_(command) {
    settings_.source.limits.min_count = 2;
    TrainingSettings& training = settings_.training;
    training.batch = 1024;
    training.epochs = 20;
    training.learning_rate = 0.0037;
    training.schedule = Schedule::trapezoid;
    training.warmup = std::nullopt;
    training.hold = 0.3;
    training.optimizer.weight_decay = 0.1;
    training.optimizer.rare_word_decay = 0.8;
    training.average = 0.1;
    training.dropout = 0.22;

    command_.option("--log", log_path_, "Write a line of JSON for each validation");
    command_.writes(".weft .safetensors");
    add_corpus_options(command_, settings_.source);
    command_
        .custom_option(
            "--corpus-weights", [&](const std::string& text) { set_corpus_weights(text); },
            "The share of each text that an epoch takes, such as 1,0.1")
        .value_name("LIST");
    command_.option("--valid", settings_.validation_paths, "Validation text (repeatable)")
        .default_text("some lines of the text");
    command_.option("--vectors", settings_.vectors_path, "Start from these word vectors");
    command_.option("--parent", settings_.parent_path, "Adapt this model to the text").value_name("MODEL");
    add_network_options();
    add_training_options(command_, training, {"vectors", "hidden", "output"});
    add_analog_options(command_, analog_,
                       "Train by SGD (rate 0.1, clip 1, no decay), with the hidden layers on this device");
    add_analog_update_option(command_, analog_);
    add_analog_output_option(command_, analog_);
    add_threads_option(command_);
    add_device_option(command_, device_);
  }

  void train() {
    resolve_options();
    TrainingFiles files(command_.output(), log_path_, settings_.training.restart);
    choose_defaults(files.checkpoint.saved_options());
    settings_.analog = read_settings(analog_);
    if (settings_.analog && world_size() > 1)
      throw UsageError(
          "analog tiles update themselves example by example, so ranks cannot share them; run it without "
          "mpirun");
    train_cslm(settings_, files, open_devices(device_));
  }

 private:
  void add_network_options() {
    add_architecture_option("order", "N", "One more than the words of context");
    add_architecture_option("size", "N", "Values in a word vector; follows --vectors");
    add_architecture_option("hidden", "LIST", "Sizes of the hidden layers, or none");
    add_architecture_option("activation", "LIST",
                            "For all hidden layers, or each: " + join_list(names_of(Activation()), ", "));
    command_.flag_pair(
        "tie", [&](bool on) { choose("tie", on ? "true" : "false"); },
        "Use the word vectors in the output layer too", "Give the output layer vectors of its own");
    add_architecture_option("output-layer", "class|full|nce",
                            "Class softmax, full softmax, or noise-contrastive estimation");
    add_output_layer_options(command_, settings_.classes, settings_.output.noise_words);
    command_.flag_pair(
        "class-inputs", [&](bool on) { wants_class_inputs_ = on; },
        "class: add the vector of its class to each word of a context",
        "Give a context only its words' vectors");
    command_
        .option("--self-normalize", settings_.output.self_normalization,
                "full: add this times (ln Z)^2 to the loss, such as 0.1")
        .above(0)
        .value_name("ALPHA");
    add_architecture_option("shortlist", "N", "full: predict only this many of the most frequent words");
    command_.option("--backoff", settings_.backoff_path,
                    "The ARPA or binary model that scores the other words");
  }

  void add_architecture_option(const std::string& name, std::string value_name, std::string help) {
    command_
        .custom_option(
            "--" + name, [this, name](const std::string& text) { choose(name, text); }, std::move(help))
        .value_name(std::move(value_name))
        .default_text(Architecture().options()[name]);
  }

  void choose(const std::string& name, const std::string& text) {
    settings_.architecture.set(name, text);
    settings_.chosen.insert(name);
  }

  void set_corpus_weights(const std::string& text) {
    for (const std::string& item : split_list(text)) {
      const double weight = settings_.corpus_weights.emplace_back(parse_number<double>(item).value_or(-1));
      if (weight < 0 || weight > 1000)
        throw UsageError("expected numbers from 0 to 1000, with commas between them");
    }
  }

  // An option of one output layer chooses that layer, unless another was chosen.
  void imply_output_layer(const std::string& name, const std::string& layer) {
    if (!command_.given(name)) return;
    if (settings_.chosen.contains("output-layer") && name_of(settings_.architecture.output) != layer)
      throw UsageError("{} belongs to --output-layer {}, not {}; leave it out", name, layer,
                       name_of(settings_.architecture.output));
    choose("output-layer", layer);
  }

  void resolve_options() {
    for (const char* name : {"--vocab", "--min-count", "--max-vocab", "--vectors", "--classes",
                             "--class-file", "--init-range", "--shortlist"})
      command_.refuse_both("--parent", name);
    command_.refuse_both("--backoff", "--self-normalize");
    if (wants_class_inputs_ == true) check_class_inputs();
    if (command_.given("--analog") || command_.given("--parent") || is_sgd()) use_plain_defaults();
    settle_analog_training(command_, analog_, settings_.training);
    imply_output_layer("--analog-output", "full");
    if (analog_.serves_output_layer) choose("tie", "false");
    for (const char* name : {"--classes", "--class-file"}) imply_output_layer(name, "class");
    if (wants_class_inputs_ == true) imply_output_layer("--class-inputs", "class");
    for (const char* name : {"--self-normalize", "--shortlist"}) imply_output_layer(name, "full");
    imply_output_layer("--negative", "nce");
    if (!settings_.architecture.has_enough_activations() && !command_.given("--parent"))
      throw UsageError("--activation must have one name, or one for each layer of --hidden");
    if (command_.given("--corpus-weights") &&
        settings_.corpus_weights.size() != std::max<size_t>(1, settings_.source.paths.size()))
      throw UsageError("--corpus-weights has {} numbers; give one for each text",
                       settings_.corpus_weights.size());
    if (is_sgd()) apply_sgd_defaults();
    check_training_options(command_, settings_.training);
  }

  void check_class_inputs() const {
    for (const char* name : {"--parent", "--freeze", "--analog"})
      command_.refuse_both("--class-inputs", name);
    if (!settings_.architecture.tie) throw UsageError("--class-inputs needs --tie; leave out --no-tie");
    if (settings_.training.schedule == Schedule::recover)
      throw UsageError("--class-inputs cannot go back to earlier weights; choose another --schedule");
  }

  bool is_sgd() const { return settings_.training.optimizer.kind == OptimizerKind::sgd; }

  template <class T>
  void set_default(const char* option, T& member, std::type_identity_t<T> value) {
    if (!command_.given(option)) member = value;
  }

  // The constructor's defaults are for a new network under AdamW. These are for all other runs.
  void use_plain_defaults() {
    TrainingSettings& training = settings_.training;
    settings_.has_plain_defaults = true;
    set_default("--rate", training.learning_rate, CslmSettings::plain_rate);
    set_default("--schedule", training.schedule, Schedule::linear);
    set_default("--warmup", training.warmup, 0);
    set_default("--hold", training.hold, 1.0 / 3);
    set_default("--average", training.average, 0);
    spare_rare_words();
  }

  // Their decay would erase pretrained embeddings. More dropout takes its place.
  void spare_rare_words() {
    set_default("--rare-word-decay", settings_.training.optimizer.rare_word_decay, 0);
    set_default("--dropout", settings_.training.dropout, 0.3);
  }

  // A checkpoint resumes with the defaults that it began with. Only the first rank sees its options.
  void choose_defaults(const Metadata* saved) {
    const bool began_plain = any_rank(saved != nullptr && !saved->contains("rare-word-decay"));
    if (began_plain && !settings_.has_plain_defaults) use_plain_defaults();
    TrainingSettings& training = settings_.training;
    const Architecture& shape = settings_.architecture;
    settings_.has_class_inputs = wants_class_inputs_.value_or(
        !settings_.has_plain_defaults && shape.output == OutputKind::classes && shape.tie &&
        training.optimizer.frozen.empty() && training.schedule != Schedule::recover);
    if (settings_.has_plain_defaults) return;
    if (command_.given("--vectors")) spare_rare_words();
    // Untied and deeper networks do worse with the higher dropout.
    settings_.raises_dropout_on_small_text =
        !command_.given("--dropout") && !command_.given("--vectors") && shape.tie && shape.hidden.size() == 1;
    if (training.schedule == Schedule::trapezoid) {
      settings_.lowers_rate_of_long_run = !command_.given("--rate");
    } else {
      set_default("--rate", training.learning_rate, CslmSettings::plain_rate);
    }
  }

  // SGD has CSLM's step, and its defaults unless it is analog.
  void apply_sgd_defaults() {
    TrainingSettings& training = settings_.training;
    training.optimizer.sgd_factor = 1 / std::sqrt(training.batch);
    if (command_.given("--analog")) return;
    set_default("--rate", training.learning_rate, 0.005);
    set_default("--weight-decay", training.optimizer.weight_decay, 0.01);
    set_default("--schedule", training.schedule, Schedule::inverse);
  }

  Command& command_;
  CslmSettings settings_;
  std::optional<bool> wants_class_inputs_;
  AnalogRequest analog_;
  DeviceChoice device_;
  std::string log_path_;
};

}  // namespace

std::function<void()> declare_cslm_trainer(Command& command) {
  return [trainer = std::make_shared<CslmTrainer>(command)] { trainer->train(); };
}

}  // namespace weft
