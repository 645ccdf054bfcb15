// Scores files of output against files of references.
#include "rerank/evaluate.h"

#include "base/progress.h"
#include "rerank/bootstrap.h"
#include "text/parallel_reader.h"

namespace weft {
namespace {

// The outputs come first.
std::vector<std::string> paths_of(const EvalJob& job) {
  std::vector<std::string> paths = {job.hypotheses};
  if (!job.against.empty()) paths.push_back(job.against);
  paths.insert(paths.end(), job.references.begin(), job.references.end());
  return paths;
}

// Calls take(output, statistics) for each line of each output.
template <class Take>
void count_lines(const EvalJob& job, Metric& metric, Take take) {
  ParallelReader in(paths_of(job), longest_judged_line);
  Progress progress("scoring", 0, "lines");
  while (in.next()) {
    const size_t outputs = in.lines().size() - job.references.size();
    metric.set_references(in.lines().subspan(outputs));
    for (size_t output = 0; output < outputs; ++output) take(output, metric.count(in.lines()[output]));
    progress.update(in.line_number());
  }
}

void print_score(const EvalJob& job, Metric& metric, OutputFile& out) {
  Statistics sum;
  count_lines(job, metric, [&](size_t, const Statistics& sentence) { sum.add(sentence); });
  out.print("{}\n", metric.describe(sum));
}

void print_comparison(const EvalJob& job, Metric& metric, OutputFile& out) {
  std::array<std::vector<Statistics>, 2> outputs;
  count_lines(job, metric,
              [&](size_t output, const Statistics& sentence) { outputs[output].push_back(sentence); });
  for (const std::vector<Statistics>& sentences : outputs)
    out.print("{}\n", metric.describe(sum_of(sentences)));
  out.print("{}\n", paired_bootstrap(metric, outputs[0], outputs[1], job.seed).describe());
}

}  // namespace

void evaluate_output(const EvalJob& job, OutputFile& out) {
  const std::unique_ptr<Metric> metric = make_metric(job.metric);
  if (job.against.empty())
    print_score(job, *metric, out);
  else
    print_comparison(job, *metric, out);
}

}  // namespace weft
