// Runs a classifier over lines or records, on all threads: to label or filter them, or to test it.
#pragma once

#include <map>

#include "models/classifier/classifier.h"
#include "text/record_stream.h"

namespace weft {

// Which labels of a text are its prediction.
struct LabelChoice {
  std::optional<Index> top;  // by default 1, or with a threshold all
  std::optional<double> threshold;

  Index most() const { return top.value_or(threshold ? std::numeric_limits<Index>::max() : 1); }
};

struct PredictOptions {
  std::vector<std::string> paths;  // none means stdin
  RecordOptions records;           // without the annotation's parts
  LabelChoice choice;
  Names keep;  // if there are any, only texts with one of these labels pass, and the other labels are dropped
};

// Prints labels and probabilities, or with `keep` or an annotation the records. Does not commit.
void predict_labels(const Classifier& classifier, PredictOptions options, OutputFile& out);

class ClassifierReport {
 public:
  struct LabelCounts {
    Index expected = 0, predicted = 0, correct = 0;

    double precision() const { return share(correct, predicted); }
    double recall() const { return share(correct, expected); }
    double f1() const { return share(2 * correct, predicted + expected); }
  };

  struct Confusion {
    std::string expected, predicted;
    Index count;
  };

  // Predicts the labelled texts of the input.
  ClassifierReport(const Classifier& classifier, RecordStream input, const LabelChoice& choice);

  // The share of the texts whose likeliest label is among their own.
  double accuracy() const { return share(correct_, examples_); }
  Index examples() const { return examples_; }

  // Those that were expected or predicted.
  const std::map<std::string, LabelCounts>& labels() const { return labels_; }

  // The commonest first.
  std::vector<Confusion> confusions() const;

  void print(OutputFile& out, Index most_confusions) const;

 private:
  static double share(Index part, Index whole) {
    return static_cast<double>(part) / static_cast<double>(std::max<Index>(whole, 1));
  }

  void add(const Names& expected, std::span<const LabelScore> scores, const WordTable& names,
           float threshold);

  Index examples_ = 0, correct_ = 0;
  std::map<std::string, LabelCounts> labels_;
  std::map<std::pair<std::string, std::string>, Index> confusions_;
};

}  // namespace weft
