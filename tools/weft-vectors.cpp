// weft-vectors: queries, tests and converts a file of word vectors.
#include "cli/options.h"
#include "cli/tool.h"
#include "embed/answers.h"
#include "embed/evaluation.h"
#include "embed/geometry.h"
#include "formats/read_vectors.h"
#include "formats/vector_output.h"

namespace weft {
namespace {

class VectorsTool : public Tool {
 public:
  VectorsTool()
      : Tool("weft-vectors", "Query, test and convert word vectors.",
             "weft-vectors nearest vectors.bin king") {
    Command& nearest =
        add("nearest", "Print the nearest neighbours of words.", "king queen", [&] { answer(1); });
    nearest.option("words", words_, "One query each [the lines of stdin]");
    nearest.option("--plus", answers_.plus, "Add this word to every query (repeatable)").value_name("WORD");
    nearest.option("--minus", answers_.minus, "Subtract this word from every query (repeatable)")
        .value_name("WORD");
    add_top(nearest);

    Command& analogy =
        add("analogy", "Complete 'a is to b as c is to ...'.", "man king woman", [&] { answer(3); });
    analogy.option("words", words_, "Three for each query [the lines of stdin]");
    add_top(analogy);
    add_method(analogy);

    Command& lookup = add("lookup", "Print the vectors of words.", "king queen", [&] { look_up(); });
    lookup.option("words", words_, "The words to print [the lines of stdin]");
    add_unit(lookup);

    Command& eval = add("eval", "Score vectors on analogies and word pairs.",
                        "--analogies questions-words.txt --pairs wordsim353.tsv", [&] { evaluate(); });
    eval.option("--analogies", tests_.analogy_paths, "Lines ': section' and 'a b c d' (repeatable)");
    eval.option("--pairs", tests_.pair_paths, "Lines 'a TAB b TAB score' (repeatable)");
    eval.flag("--count-unknown", tests_.count_unknown,
              "An unknown word makes an answer wrong and a cosine 0");
    eval.flag("--case-sensitive", tests_.case_sensitive, "Match test words to keys without upper-casing");
    add_method(eval);

    Command& convert =
        add("convert", "Write vectors in another format.", "-o vectors.txt.gz", [&] { write(); });
    convert.option("--format", format_, "Of the output")
        .one_of(vector_format_names())
        .default_text("binary for *.bin, else text");
    add_unit(convert);
  }

 private:
  // A subcommand, with the options that all of them have.
  Command& add(const std::string& name, std::string summary, std::string_view example,
               std::function<void()> action) {
    Command& added = command(name, std::move(summary),
                             fmt::format("weft-vectors {} vectors.bin {}", name, example), std::move(action));
    added.option("vectors", path_, "word2vec text or binary, GloVe, or a .weft model; plain or gzip")
        .default_text("stdin");
    added.option("--input-format", input_format_, "Of the vectors")
        .one_of(input_format_names())
        .default_text("from the content");
    added.option("--side", side_, "Of a model that has several word tables").value_name("NAME");
    added.option("--limit", limit_, "Read only the first rows")
        .at_least(1)
        .value_name("ROWS")
        .default_text(name == "eval" ? std::to_string(Evaluation::usual_limit) : "all");
    add_threads_option(added);
    return added;
  }

  void add_top(Command& to) { to.option("--top", answers_.top, "Answers to each query").at_least(1); }
  void add_unit(Command& to) { to.flag("--unit", unit_, "Scale each vector to length 1"); }
  void add_method(Command& to) {
    to.option("--method", method_, "3CosAdd or 3CosMul").one_of({"add", "multiply"});
  }

  Method method() const { return method_ == "add" ? Method::add : Method::multiply; }

  WordVectors load(bool to_unit) const {
    ReadOptions options{.side = side_};
    if (!input_format_.empty()) options.format = vector_format_named(input_format_);
    if (limit_) options.limit = *limit_;
    WordVectors vectors = read_vectors(path_, options).vectors;
    if (to_unit) scale_rows_to_unit(vectors);
    return vectors;
  }

  QueryReader open_queries(size_t width) {
    if (words_.empty() && path_ == "-")
      throw UsageError(
          "stdin cannot hold both the vectors and the queries; name the vector file, then any words");
    return {words_, width, [this](std::string_view message) { fail(message); }};
  }

  void answer(size_t width) {
    QueryReader queries = open_queries(width);
    OutputFile out(output());
    answers_.method = method();
    print_answers(load(/*to_unit=*/true), queries, answers_, out);
    out.commit();
  }

  void look_up() {
    QueryReader queries = open_queries(1);
    OutputFile out(output());
    print_rows(load(unit_), queries, out);
    out.commit();
  }

  void evaluate() {
    OutputFile out(output());
    tests_.method = method();
    limit_ = limit_.value_or(Evaluation::usual_limit);
    const Evaluation evaluation(tests_);
    evaluation.print(load(/*to_unit=*/true), out);
    out.commit();
  }

  void write() {
    VectorOutput out(output(), format_);
    out.write(load(unit_), Digits::exact);
    out.commit();
  }

  std::string path_ = "-", input_format_, side_, format_, method_ = "add";
  std::optional<Index> limit_;
  bool unit_ = false;
  std::vector<std::string> words_;
  AnswerOptions answers_;
  EvaluationOptions tests_;
};

}  // namespace
}  // namespace weft

int main(int argc, char** argv) { return weft::VectorsTool().run(argc, argv); }
