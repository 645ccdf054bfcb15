// The tables of a word-vector model on the device, with the text and all else that a training step reads.
#pragma once

#include "compute/skipgram.h"
#include "skipgram/settings.h"
#include "text/corpus.h"

namespace weft {

class SkipgramModel {
 public:
  // Moves the corpus's blocks to the device one by one, so that the text is never held twice.
  SkipgramModel(Corpus& corpus, const SkipgramSettings& settings);

  const SkipgramTask& task() const { return task_; }

  // Each ends the life of a table, so that its copy on the host can take the room.
  std::vector<float> take_input();
  std::vector<float> take_noise_output();
  void drop_output() { output_ = {}; }

 private:
  void make_tables(Id words, const SkipgramSettings& settings);
  void make_sampling(const Corpus& corpus, const SkipgramSettings& settings);
  void move_text(Corpus& corpus);

  Buffer<float> input_, output_, input_spacing_, output_spacing_;
  Buffer<Id> text_;
  Buffer<std::uint32_t> keep_;
  Buffer<AliasSlot> noise_;
  Buffer<Index> path_starts_;
  Buffer<Target> paths_;
  SkipgramTask task_;
};

}  // namespace weft
