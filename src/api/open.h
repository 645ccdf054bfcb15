// Opens a model of any kind for scoring.
#pragma once

#include <memory>
#include <string>

#include "score/scorer.h"

namespace weft {

// The kind is told from the content. The device must be open. "-" is stdin.
std::unique_ptr<Scorer> open_scorer(const std::string& path);

}  // namespace weft
