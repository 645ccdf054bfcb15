// weft-skipgram: trains word vectors.
#include "base/messages.h"
#include "cli/options.h"
#include "cli/tool.h"
#include "compute/skipgram.h"
#include "formats/write_vectors.h"
#include "skipgram/vector_trainer.h"

namespace weft {
namespace {

struct Request {
  CorpusSource source;
  SkipgramSettings settings;
  DeviceChoice device;
  std::optional<int> negative;
  std::string format, context_path, log_path;
};

void declare(Tool& tool, Request& request) {
  SkipgramSettings& settings = request.settings;
  const auto set_window = [&settings](const std::string& text) {
    settings.window = text == "all" ? whole_sentence : parse_number<int>(text).value_or(0);
    if (settings.window < 1 && text != "all") throw UsageError("expected a whole number above 0, or all");
  };
  tool.option("--format", request.format, "Of the output")
      .one_of(vector_format_names())
      .default_text("binary for .bin, else text");
  tool.option("--context-output", request.context_path, "Write the context vectors too");
  tool.option("--log", request.log_path, "Write a line of JSON for each epoch");
  add_corpus_options(tool, request.source);
  tool.option("--size", settings.size, "Values in a vector")
      .at_least(1)
      .at_most(SkipgramSettings::largest_size);
  tool.custom_option("--window", set_window, "Farthest context word; all is the whole line")
      .value_name("N|all")
      .default_text("5");
  tool.flag("--cbow", settings.cbow, "Predict from the mean of the context, not from each word");
  tool.flag("--hs", settings.tree, "Use hierarchical softmax");
  tool.option("--negative", request.negative, "Noise words for each prediction")
      .at_least(0)
      .at_most(SkipgramSettings::most_negatives)
      .default_text("5, or 0 with --hs");
  tool.option("--noise-power", settings.noise_power, "Draw noise by count to this power")
      .at_least(-10)
      .at_most(10);
  tool.option("--sample", settings.sample, "Thin out words above this frequency; 0 keeps all").at_least(0);
  tool.option("--epochs", settings.epochs, "Passes over the text").at_least(1);
  tool.option("--rate", settings.rate, "First learning rate")
      .above(0)
      .default_text("0.025, or 0.05 with --cbow");
  add_seed_option(tool, settings.seed);
  add_threads_option(tool);
  add_device_option(tool, request.device);
}

// A file of vectors that is tried before the training and filled after it.
class Destination {
 public:
  Destination(const std::string& path, const std::string& format)
      : format_(output_format(format, path)), out_(path) {}

  void reserve(Index rows, Index size) { out_.reserve(least_file_size(rows, size, format_)); }

  void write(const WordVectors& vectors) {
    write_vectors(vectors, out_, format_, Digits::six_decimals, end_id + 1);
    out_.flush();
  }

  void commit() { out_.commit(); }

 private:
  VectorFormat format_;
  OutputFile out_;
};

void train(Request& request, const std::string& output_path) {
  SkipgramSettings& settings = request.settings;
  const bool want_contexts = !request.context_path.empty();
  settings.negative = request.negative.value_or(settings.tree ? 0 : settings.negative);
  if (settings.negative == 0 && !settings.tree)
    throw UsageError("--negative 0 leaves nothing to learn from; raise it, or add --hs");
  if (settings.negative == 0 && want_contexts)
    throw UsageError(
        "--context-output needs negative sampling, since a tree has no vector for each word; add --negative "
        "5");

  Destination words(output_path, request.format);
  std::optional<Destination> contexts;
  if (want_contexts) contexts.emplace(request.context_path, request.format);
  TrainingLog log(request.log_path);
  const std::string device = open_device(request.device);

  Corpus corpus = read_corpus(request.source);
  VectorTrainer trainer(corpus, settings, want_contexts);
  words.reserve(corpus.vocabulary.size() - 1, settings.size);
  if (contexts) contexts->reserve(corpus.vocabulary.size() - 1, settings.size);
  note("{}; training on {}", describe(corpus.vocabulary, corpus.size()), device);

  const TrainedVectors vectors = trainer.train(log);
  words.write(vectors.words);
  if (contexts) contexts->write(vectors.contexts);
  words.commit();  // only now, so that a failure cannot leave new words beside old contexts
  if (contexts) contexts->commit();
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  weft::Request request;
  weft::Tool tool("weft-skipgram", "Train word vectors by skip-gram or CBOW.",
                  "weft-skipgram corpus.txt --size 128 --sample 1e-4 -o vectors.bin");
  weft::declare(tool, request);
  return tool.run(argc, argv, [&] { weft::train(request, tool.output()); });
}
