// Reads the texts of a training run, and finds the language of each side.
#pragma once

#include "nmt/job.h"
#include "nmt/model.h"
#include "nmt/trainee.h"

namespace weft {

struct ReadTexts {
  std::vector<Language> languages;
  TranslationTexts texts;
};

// A parent, if there is one, gives its target language. Line counts are compared before any slow work.
ReadTexts read_texts(const TranslationJob& job, const TranslationModel* parent);

}  // namespace weft
