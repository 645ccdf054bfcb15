// Opens a model of any kind for scoring.
#include "api/open.h"

#include "cslm/scorer.h"
#include "formats/model_file.h"

namespace weft {

std::unique_ptr<Scorer> open_scorer(const std::string& path) {
  const ModelFile model = ModelFile::read(path);
  if (model.kind() == "cslm") return make_cslm_scorer(model);
  throw Error("{}: this weft cannot score with a model of the kind {}; give one from weft-cslm", model.name(),
              quote(model.kind()));
}

}  // namespace weft
