// The table of fuzz targets.
#include "fuzz/targets.h"

#include "fuzz/harness.h"

namespace weft {

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets = {{"text", fuzz_text},
                                                  {"records", fuzz_records},
                                                  {"vocabulary", fuzz_vocabulary},
                                                  {"classes", fuzz_classes},
                                                  {"vectors", fuzz_vectors},
                                                  {"fasttext", fuzz_fasttext},
                                                  {"classifier", fuzz_classifier},
                                                  {"arpa", fuzz_arpa},
                                                  {"nbest", fuzz_nbest},
                                                  {"lattice", fuzz_lattice},
                                                  {"weights", fuzz_weights},
                                                  {"model", fuzz_model, mutate_model},
                                                  {"pretrained", fuzz_pretrained},
                                                  {"small-files", fuzz_small_file}};
  return targets;
}

}  // namespace weft
