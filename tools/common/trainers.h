// The trainers, which the tools and the Python package share. Each function declares its options on a
// command, and returns the action that trains once they are set.
#pragma once

#include "common/command.h"

namespace weft {

std::function<void()> declare_skipgram_trainer(Command& command);
std::function<void()> declare_classifier_trainer(Command& command);
std::function<void()> declare_ngram_trainer(Command& command);
std::function<void()> declare_cslm_trainer(Command& command);
std::function<void()> declare_nmt_trainer(Command& command);

}  // namespace weft
