// Small corpora and their vocabularies, as text.
#pragma once

#include "support/files.h"
#include "text/corpus.h"

namespace weft {

inline CorpusSource source_of(std::string_view text, Index min_count = 1) {
  return {.paths = {write_file("text", text)}, .vocabulary_path = "", .limits = {.min_count = min_count}};
}

inline std::string spell(const Vocabulary& vocabulary) {
  std::string text;
  for (Id id = 0; id < vocabulary.size(); ++id)
    text += fmt::format("{}={} ", vocabulary.words()[id], vocabulary.counts()[id]);
  return text;
}

}  // namespace weft
