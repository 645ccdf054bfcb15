// Turns raw text into tokens with one space between them, line for line.
#pragma once

#include "base/output_file.h"
#include "text/text_blocks.h"

namespace weft {

void tokenize_text(TextBlocks& text, bool lowercase, OutputFile& out);

}  // namespace weft
