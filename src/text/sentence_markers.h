// A line as tokens, and the <s> and </s> that it may bring along, which must count only once.
#pragma once

#include <algorithm>

#include "base/logging.h"
#include "base/strings.h"

namespace weft {

// A line without its markers. A <s> or </s> among the tokens is an unknown word.
using Tokens = std::vector<std::string_view>;

inline bool is_sentence_marker(std::string_view token) {
  return token == sentence_start || token == sentence_end;
}

struct SentenceMarkers {
  bool start = false, end = false;
};

// Removes a leading <s> and a trailing </s>, and tells which there were.
inline SentenceMarkers strip_markers(Tokens& tokens) {
  if (tokens.empty()) return {};
  const SentenceMarkers markers{tokens.front() == sentence_start, tokens.back() == sentence_end};
  if (markers.end) tokens.pop_back();
  if (markers.start) tokens.erase(tokens.begin());
  return markers;
}

// Also warns, once, of a marker inside a line.
class MarkerStripper {
 public:
  SentenceMarkers strip(Tokens& tokens, const std::string& file, Index line) {
    const SentenceMarkers markers = strip_markers(tokens);
    if (!has_warned_ && std::ranges::any_of(tokens, is_sentence_marker)) {
      has_warned_ = true;
      warn("{}:{}: a sentence mark inside a line; as a word, it and any others are <unk>", file, line);
    }
    return markers;
  }

 private:
  bool has_warned_ = false;
};

}  // namespace weft
