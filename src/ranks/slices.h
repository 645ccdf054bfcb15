// A sum over the ranks in its two halves. Each rank adds up one slice of the values and then hands it to the
// others, so that it sends less than twice their size however many ranks there are.
#pragma once

#include "ranks/ranks.h"

namespace weft {

// Equal slices of whole cache lines, but the last rank also has what is left over.
Share slice_of_rank(Index size, int which = rank());

// Together: this rank's slice becomes the sum over all ranks, and the rest keeps its values.
template <class T>
void sum_slices(std::span<T> values);

// Together: every slice becomes what its rank has there.
template <class T>
void spread_slices(std::span<T> values);

}  // namespace weft
