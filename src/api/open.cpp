// Opens a model of any kind for scoring.
#include "api/open.h"

#include "base/input_file.h"
#include "cslm/scorer.h"
#include "formats/model_file.h"
#include "ngram/arpa.h"
#include "ngram/scorer.h"

namespace weft {

std::unique_ptr<Scorer> open_scorer(const std::string& path) {
  ByteReader bytes = open_input(path);
  if (!is_safetensors(bytes)) return make_ngram_scorer(read_arpa(std::move(bytes), check_input(path)));
  ModelFile model = ModelFile::map(std::move(bytes), path);
  if (model.kind() == BackoffModel::kind) return make_ngram_scorer(BackoffModel(std::move(model)));
  if (model.kind() == "cslm") return make_cslm_scorer(model);
  throw Error("{}: this weft cannot score with a model of the kind {}; give one from weft-cslm", model.name(),
              quote(model.kind()));
}

}  // namespace weft
