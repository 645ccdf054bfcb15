// Chooses a metric.
#include "rerank/metric.h"

#include "rerank/bleu.h"
#include "rerank/chrf.h"
#include "rerank/word_error_rate.h"

namespace weft {

Statistics sum_of(std::span<const Statistics> sentences) {
  Statistics sum;
  for (const Statistics& sentence : sentences) sum.add(sentence);
  return sum;
}

std::unique_ptr<Metric> make_metric(const MetricOptions& options) {
  if (options.kind == MetricKind::bleu) return std::make_unique<Bleu>(options);
  if (options.kind == MetricKind::chrf) return std::make_unique<Chrf>(options);
  return std::make_unique<WordErrorRate>(options);
}

}  // namespace weft
