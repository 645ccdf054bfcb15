// Chooses the lines that validate a run for which the user gave no validation text.
#pragma once

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/types.h"
#include "compute/random.h"

namespace weft {

// A small seeded share.
class HoldOut {
 public:
  // Throws if there is only one line. `option` is how a user gives a validation text.
  HoldOut(Index lines, std::uint64_t key, std::string_view option) : lines_(lines), key_(key) {
    if (lines < 2)
      throw Error("the text has one line, so none can be held out; put a sentence on each line, or give {}",
                  option);
  }

  bool takes(Index line) const {
    constexpr Index one_line_in = 50, most_lines = 3000;
    return static_cast<Index>(permute(line, lines_, key_)) <
           std::min(divide_up(lines_, one_line_in), most_lines);
  }

 private:
  Index lines_;
  std::uint64_t key_;
};

}  // namespace weft
