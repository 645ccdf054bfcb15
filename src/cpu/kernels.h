// The table of vector kernels. kernels/ is compiled once for each instruction set, and one is chosen at
// start-up, so that a build runs on any CPU of its family and is fast on all of them.
#pragma once

#include <span>
#include <string_view>

#include "compute/skipgram.h"

namespace weft {

// Steps of word-vector training, spelt out as lists of rows. The lists of all steps follow each other.
struct SkipgramSteps {
  struct Step {
    int inputs, targets;  // how many of each list are this step's
    Id upcoming;          // an input row that a later step will need
  };

  // The kernel prefetches this far ahead, so the list of targets must go on for twice as far past its end.
  static constexpr int look_ahead = 12;

  const Step* steps;
  int count;
  const Id* inputs;
  const Target* targets;
  float rate;
  float* scratch;  // two rows, for CBOW
};

struct Kernels {
  float (*skipgram)(const SkipgramTask& task, const SkipgramSteps& steps);  // returns the summed loss
};

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels;

struct InstructionSet {
  std::string_view name;
  const Kernels* kernels;
};

// Those that this CPU can run, the best last.
std::span<const InstructionSet> instruction_sets();

// The best, or the one that the environment variable WEFT_ISA names.
const InstructionSet& instruction_set();

inline const Kernels& kernels() { return *instruction_set().kernels; }

}  // namespace weft
