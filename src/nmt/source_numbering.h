// Turns the sources of a translation into a model's ids, and warns of what looks like a mistake.
#pragma once

#include <set>

#include "nmt/lines.h"
#include "nmt/model.h"
#include "score/source_reader.h"

namespace weft {

// What has been said of one source. The models of an ensemble share it, so that each warning comes once.
struct SourceWarnings {
  bool of_absence = false, of_words = false;
  std::set<Index> of_lengths;  // by line
};

class SourceNumbering {
 public:
  // A source is cut to `max_input` tokens. `warned` has an entry for each source.
  SourceNumbering(const TranslationModel& model, Index max_input, std::vector<SourceWarnings>& warned)
      : model_(model), max_input_(max_input), warned_(warned), sides_(model.sources()) {}

  // The sources of one line after another.
  NumberedLines number(std::span<const SourceLine> lines);

 private:
  struct Side {
    Index words = 0, unknown = 0;
  };

  std::vector<Id> number(const SourceLine& line, int side);
  void notice_absence(Index line, int side);
  void notice_unknown_words(int side);

  const TranslationModel& model_;
  Index max_input_;
  std::vector<SourceWarnings>& warned_;
  std::vector<Side> sides_;
};

}  // namespace weft
