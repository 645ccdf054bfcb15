// The options that choose how translations are judged.
#pragma once

#include "cli/command.h"
#include "rerank/metric.h"

namespace weft {

inline void add_metric_options(Command& command, MetricOptions& metric) {
  command.choice("--metric", metric.kind, "BLEU, chrF or the word error rate");
  command.flag("--lowercase", metric.lowercase, "Ignore case");
  command.choice("--tokenize", metric.tokenization,
                 "13a splits off punctuation and smooths, as sacrebleu does");
}

}  // namespace weft
