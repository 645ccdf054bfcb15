// The options of training and of analog devices.
#include "common/training_options.h"

#include <unistd.h>
#include <algorithm>
#include <cmath>

#include "analog/presets.h"
#include "common/options.h"

namespace weft {

void add_training_options(Command& command, TrainingSettings& settings, const Names& parts) {
  OptimizerSettings& optimizer = settings.optimizer;
  command.option("--batch", settings.batch, "Examples in a step").at_least(1).at_most(1 << 20);
  command.option("--epochs", settings.epochs, "Passes over the text").at_least(1).at_most(1e6);
  command.option("--max-steps", settings.max_steps, "Stop after this many steps")
      .at_least(1)
      .default_text("no limit");
  command.option("--checks", settings.validations_per_epoch, "Checks of the validation text in an epoch")
      .at_least(1)
      .at_most(1e6);
  command.option("--patience", settings.patience, "Stop after this many checks without a gain; 0 never does")
      .at_least(0);
  command.choice("--optimizer", optimizer.kind, "adam is AdamW");
  command.option("--rate", settings.learning_rate, "Highest learning rate").above(0);
  command.choice("--schedule", settings.schedule, "How the rate falls");
  command.option("--warmup", settings.warmup, "Steps over which the rate rises from 0")
      .at_least(0)
      .default_text(settings.warmup ? std::to_string(*settings.warmup) : "a sixth of the run, up to 4000");
  command.option("--hold", settings.hold, "linear, trapezoid: the share of the run before the rate falls")
      .at_least(0)
      .at_most(1)
      .default_text(fmt::format("{:.3g}", settings.hold));
  command.option("--decay", settings.decay, "step, plateau, recover: the factor of each cut")
      .above(0)
      .at_most(1);
  command.option("--decay-from", settings.decay_from, "step: the first epoch that is cut").at_least(1);
  command.option("--weight-decay", optimizer.weight_decay, "Decoupled from the gradient")
      .at_least(0)
      .default_text(fmt::format("{}", optimizer.weight_decay));
  command
      .option("--rare-word-decay", optimizer.rare_word_decay,
              "adam: a word's embedding also decays by this over the square root of its count")
      .at_least(0)
      .default_text(fmt::format("{}", optimizer.rare_word_decay));
  command.option("--clip", optimizer.clip, "Longest mean gradient")
      .at_least(0)
      .default_text(optimizer.clip > 0 ? fmt::format("{}", optimizer.clip) : "0: no clipping");
  command.choice("--clip-mode", optimizer.clip_mode, "Clip all the gradient as one, or each matrix");
  command
      .option("--average", settings.average,
              "Validate and save a moving average over this share of the steps")
      .at_least(0)
      .at_most(1);
  command.option("--dropout", settings.dropout, "Chance that a unit is dropped").at_least(0).at_most(0.99);
  command.option("--init-range", settings.init_range, "Start all weights within this of 0")
      .above(0)
      .at_most(1e6)
      .default_text(settings.init_range > 0 ? fmt::format("{}", settings.init_range) : "by the matrix");
  const auto set_frozen = [&frozen = optimizer.frozen, parts](const std::string& text) {
    frozen = split_list(text);
    std::ranges::sort(frozen);
    for (const std::string& part : frozen) {
      if (std::ranges::count(parts, part) == 0)
        throw UsageError("expected some of {}, with commas between them", join_list(parts, ", "));
    }
  };
  command.custom_option("--freeze", set_frozen, "Leave these parts as they start: " + join_list(parts, ", "))
      .value_name("LIST");
  const auto set_precision = [&settings](const std::string& text) {
    settings.precision = choice_named<TrainingPrecision>(text);
  };
  command.custom_option("--precision", set_precision, "The type in which training multiplies")
      .one_of(names_of(TrainingPrecision()))
      .default_text("float32 on a CPU, bfloat16 on a GPU");
  add_seed_option(command, settings.seed);
  add_checkpoint_options(command, settings.checkpoint_minutes, settings.restart);
}

void add_output_layer_options(Command& command, ClassChoice& classes, int& noise_words) {
  command.option("--classes", classes.count, "class: find this many by the exchange algorithm")
      .at_least(1)
      .default_text("the square root of the vocabulary");
  command.option("--class-file", classes.path, "class: take the classes from this file");
  command.option("--class-layout", classes.layout, "Of that file")
      .one_of(class_layout_names())
      .default_text("from the content");
  command.option("--negative", noise_words, "nce: noise words").at_least(1).at_most(1 << 20);
}

void check_training_options(const Command& command, const TrainingSettings& settings) {
  const std::string schedule = name_of(settings.schedule);
  const auto require_schedule = [&](std::string_view name, const Names& users) {
    if (command.given(name) && std::ranges::count(users, schedule) == 0)
      throw UsageError("{} belongs to --schedule {}, not {}; leave it out", name, join_list(users, " or "),
                       schedule);
  };
  require_schedule("--hold", {"linear", "trapezoid"});
  require_schedule("--decay", {"step", "plateau", "recover"});
  require_schedule("--decay-from", {"step"});
  if (settings.schedule == Schedule::inverse_sqrt && command.given("--warmup") && settings.warmup == 0)
    throw UsageError(
        "--schedule inverse-sqrt falls from the end of the warm-up; raise --warmup, or leave it out");
  if (settings.optimizer.kind == OptimizerKind::sgd && command.given("--rare-word-decay"))
    throw UsageError("--rare-word-decay belongs to --optimizer adam, not sgd; leave it out");
  if (settings.optimizer.clip == 0) command.refuse_without("--clip-mode", "--clip");
  command.refuse_both("--classes", "--class-file");
  command.refuse_without("--class-layout", "--class-file");
  if (command.output() == "-" && isatty(STDOUT_FILENO) != 0)
    throw UsageError("a model cannot go to a terminal; name a file with -o");
}

void add_analog_options(Command& command, AnalogRequest& request, const std::string& help) {
  const auto set_source = [&request](const std::string& text) {
    if (text.empty()) throw UsageError("expected a preset or a file name");
    request.source = text;
  };
  command
      .custom_option("--analog", set_source,
                     fmt::format("{}: a file, or {}", help, join_list(preset_names(), ", ")))
      .value_name("PRESET|FILE");
  command
      .option("--analog-set", request.changes,
              "Change a parameter, as in forward.out_noise=0.1 (repeatable); w_min and w_max are mean bounds")
      .value_name("NAME=VALUE");
}

void add_analog_update_option(Command& command, AnalogRequest& request) {
  const auto set = [&request](const std::string& text) { request.rule = choice_named<UpdateRule>(text); };
  command.custom_option("--analog-update", set, "How the devices learn")
      .one_of(names_of(UpdateRule()))
      .default_text(name_of(UpdateRule()));
}

void add_analog_output_option(Command& command, AnalogRequest& request) {
  command.flag("--analog-output", request.serves_output_layer,
               "Make the output layer analog too, as an untied full softmax");
}

void settle_analog_training(const Command& command, AnalogRequest& request, TrainingSettings& training) {
  for (const char* name : {"--analog-set", "--analog-update", "--analog-output"})
    command.refuse_without(name, "--analog");
  if (request.serves_output_layer) {
    for (const char* name : {"--tie", "--self-normalize"}) command.refuse_both("--analog-output", name);
  }
  if (!command.given("--analog")) return;
  command.refuse_both("--analog", "--average");
  training.average = 0;
  if (training.precision == TrainingPrecision::bfloat16)
    throw UsageError("--precision bfloat16 would add its rounding to the devices of --analog; leave it out");
  if (command.given("--optimizer") && training.optimizer.kind != OptimizerKind::sgd)
    throw UsageError("--analog trains by SGD, not by --optimizer adam; leave that out");
  training.optimizer.kind = OptimizerKind::sgd;
  // The step on the mean loss is the learning rate times sqrt(batch), so a large batch needs a lower rate.
  // With clipping, a poor device ends in a poor perplexity instead of diverging.
  const double root = std::sqrt(static_cast<double>(training.batch) / 1024);
  if (!command.given("--rate")) training.learning_rate = 0.1 / std::max(root, 1.0);
  if (!command.given("--clip")) training.optimizer.clip = 1 / std::min(root, 1.0);
  if (!command.given("--weight-decay")) training.optimizer.weight_decay = 0;
  request.seed = training.seed;
}

}  // namespace weft
