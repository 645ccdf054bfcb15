// The vectors of character n-grams, from which any word gets a vector.
#pragma once

#include <span>
#include <vector>

#include "text/char_ngrams.h"

namespace weft {

// Most buckets belong to no known word, so only some need to have a row. The others count as zeros.
struct Subwords {
  CharNgrams ngrams;
  std::vector<Id> buckets;    // those that have a row, rising
  std::vector<float> values;  // their rows, with no gaps
};

}  // namespace weft
