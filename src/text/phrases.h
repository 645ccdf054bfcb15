// Pairs of words that are written as one token, such as new_york: the list, its file, and its use on a text.
#pragma once

#include <string>
#include <vector>

#include "base/line_reader.h"
#include "base/output_file.h"
#include "text/text_blocks.h"

namespace weft {

struct Phrase {
  std::string first, second;
  double score;  // infinite if a file gives none
};

// docs/formats.md describes the file.
bool is_phrase_file(ByteReader& bytes);
std::vector<Phrase> read_phrases(LineReader in);
void write_phrases(const std::vector<Phrase>& phrases, OutputFile& out);

// Goes left to right, and a word that has joined the one before it cannot join the next. Returns the joins.
Index join_phrases(const std::vector<Phrase>& phrases, TextBlocks& text, OutputFile& out);

}  // namespace weft
