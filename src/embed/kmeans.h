// Sorts words into classes by their vectors, as word2vec's -classes does.
#pragma once

#include <vector>

#include "formats/word_vectors.h"

namespace weft {

// The class of each row. Row i starts in class i mod `classes`. In each of ten rounds, a centre is the sum of
// its rows scaled to length 1, and each row moves to the centre with the largest dot product.
// Ties take the lowest class, and an empty class stays empty.
std::vector<Id> word2vec_classes(const WordVectors& vectors, Id classes);

}  // namespace weft
