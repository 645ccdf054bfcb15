// Operations on the rows of a table that ids pick out, and on matrices row by row.
#pragma once

#include "compute/pointwise.h"
#include "text/word_table.h"

namespace weft {

using Ids = DeviceSpan<const Id>;

// Each row of x becomes the table's rows of the next x.columns / table.columns ids, side by side.
// The id no_word gives zeros.
void gather_rows(ConstMatrix table, Ids ids, Matrix x, Dropout dropout = {});

// The way back: adds each part of dx to the row of its id, and skips no_word. May use dx up.
void scatter_rows(Matrix dx, Ids ids, Matrix dtable, Dropout dropout = {});

// dots[r] += x[r] . y[r]
void add_row_dots(ConstMatrix x, ConstMatrix y, Vector dots);

// y[r] = scales[r] x[r]
void scale_rows(ConstMatrix x, ConstVector scales, Matrix y);

}  // namespace weft
