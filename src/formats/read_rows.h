// Reads the rows of a vector file whose format is known. Both readers take the file from its first byte.
#pragma once

#include "base/byte_reader.h"
#include "formats/row_collector.h"

namespace weft {

// The file has a header if the plan has a promise. If not, the first row gives the size.
WordVectors read_text_rows(ByteReader bytes, RowPlan plan);

WordVectors read_binary_rows(ByteReader bytes, RowPlan plan);

}  // namespace weft
