// The fuzz target for classifiers, fastText's and ours.
#include "fuzz/harness.h"
#include "models/classifier/classifier.h"

namespace weft {

void fuzz_classifier(const std::string& path) {
  const Classifier model = Classifier::open(path);
  LabelPredictor predictor(model);
  for (const char* text : {"a1 b2, \u00E9t\u00E9 red whale", ""}) predictor.predict(text, 3);
  save_as("output", [&](OutputFile& out) { model.write(out, /*as_fasttext=*/false); });
  require_true("a classifier reads back",
               [&] { return Classifier::open("output").labels().size() == model.labels().size(); });
}

}  // namespace weft
