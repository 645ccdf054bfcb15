// weft-score: prints what language models make of a text.
#include <unistd.h>

#include <algorithm>

#include "api/open.h"
#include "base/input_file.h"
#include "base/messages.h"
#include "cli/options.h"
#include "cli/tool.h"
#include "score/score_text.h"

namespace weft {
namespace {

struct Request {
  std::vector<std::string> models, texts, sources;
  bool keyed = false;
  ScoreOptions options;
  DeviceChoice device;

  bool reads_text_from_stdin() const {
    return texts.empty() || std::count(texts.begin(), texts.end(), "-") > 0;
  }
};

void add_output_options(Tool& tool, ScoreOptions& options) {
  const auto set_fields = [&options](const std::string& list) { options.fields = parse_fields(list); };
  tool.custom_option("--fields", set_fields, "Columns for each line, of logprob,mean,tokens,oov,text")
      .value_name("LIST")
      .default_text("logprob");
  tool.flag("--per-word", options.per_word, "Print each token, its score and the model's best word");
  tool.flag("--perplexity", options.perplexity, "Print only the perplexity of the whole text");
  tool.option("--next", options.next_words, "Print the likeliest words to follow each line")
      .at_least(1)
      .value_name("K");
  tool.flag("--log10", options.log10, "Print logarithms to base 10, not natural ones");
}

void add_scoring_options(Tool& tool, ScoreOptions& options) {
  const auto set_unknowns = [&options](const std::string& name) {
    options.unknowns = name == "shared" ? Unknowns::shared : Unknowns::plain;
  };
  tool.custom_option("--unk", set_unknowns, "An unknown word gets its share of P(<unk>), or all of it")
      .one_of({"shared", "plain"})
      .default_text("shared, or plain with --perplexity");
  tool.flag("--no-bos", options.no_start, "Add no <s> before a line");
  tool.flag("--no-eos", options.no_end, "Add no </s> after a line");
  tool.flag("--stream", options.stream, "Carry an LSTM language model's state from line to line");
  tool.flag("--unnormalized", options.unnormalized, "Skip the softmax of an NCE or self-normalised model");
}

void add_options(Tool& tool, Request& request) {
  tool.option("text", request.texts, "Files with a sentence on each line, plain or gzip")
      .default_text("stdin");
  tool.option("-m,--model", request.models, "A .weft model (repeatable: a column each)").required();
  tool.option("--source", request.sources, "What the text translates, or none (repeatable)");
  tool.flag("--keyed", request.keyed, "Pass each line's first token through, unscored");
  add_output_options(tool, request.options);
  add_scoring_options(tool, request.options);
  add_threads_option(tool);
  add_device_option(tool, request.device);
}

std::vector<std::unique_ptr<Scorer>> open_scorers(const Request& request) {
  check_inputs(request.models);
  open_device(request.device);
  std::vector<std::unique_ptr<Scorer>> scorers;
  for (const std::string& path : request.models) {
    scorers.push_back(open_scorer(path));
    request.options.check(*scorers.back(), input_name(path), request.models.size(),
                          static_cast<int>(request.sources.size()));
  }
  const auto takes_sources = [](const auto& scorer) { return scorer->sources() > 0; };
  if (!request.sources.empty() && std::none_of(scorers.begin(), scorers.end(), takes_sources))
    throw UsageError("a language model takes 0 sources, not {}; leave out --source", request.sources.size());
  return scorers;
}

void score(const Request& request, const std::string& output_path) {
  request.options.check(request.models.size());
  if (request.reads_text_from_stdin() && std::count(request.models.begin(), request.models.end(), "-") > 0)
    throw UsageError("stdin cannot hold both a model and the text; name a file for one of them");
  if (request.reads_text_from_stdin() && std::count(request.sources.begin(), request.sources.end(), "-") > 0)
    throw UsageError("stdin cannot hold both a source and the text; name a file for one of them");
  OutputFile out(output_path);
  SentenceReader text(request.texts, request.keyed, request.sources);
  const std::vector<std::unique_ptr<Scorer>> scorers = open_scorers(request);
  if (request.options.unnormalized)
    warn("these scores are unnormalised, and only close to log probabilities");
  if (request.reads_text_from_stdin() && isatty(STDIN_FILENO) != 0)
    note("type one sentence a line; Ctrl-D ends");
  score_text(scorers, text, request.options, out);
  out.commit();
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  weft::Request request;
  weft::Tool tool("weft-score", "Score text with language models.",
                  "weft-score -m lm.weft --perplexity test.txt");
  weft::add_options(tool, request);
  return tool.run(argc, argv, [&] { weft::score(request, tool.output()); });
}
