// The training data of a continuous-space language model. If the text is held whole, an epoch's order is a
// keyed permutation that the device computes, so there is no list to shuffle or to store.
#pragma once

#include <future>

#include "backend/indexing.h"
#include "models/cslm/model.h"
#include "text/classes.h"
#include "text/corpus.h"
#include "train/checkpoint.h"
#include "train/trainer_state.h"

namespace weft {

struct TrainingText {
  Index examples() const;  // in an epoch

  StoredText ids;
  std::vector<CorpusShare> shares;
  // 0 if the text is held whole. The order of the examples and the classes depend on it.
  Index window_memory;
};

// Moves a small seeded share of the lines out of the text, and returns them. Each line ends in `end`.
// Throws if the text has only one line.
std::vector<Id> hold_out(StoredText& text, Id end, std::uint64_t key);

// What an epoch takes of each file: its examples times its weight. No weights at all count as ones.
std::vector<CorpusShare> weigh_corpora(std::span<const Index> file_ends, std::span<const double> weights);

// Of a text that is not held whole, the exchange algorithm sees as large a sample as the memory allows.
std::vector<Id> find_classes(const ClassChoice& choice, const Vocabulary& vocabulary, TrainingText& text);

struct TextWindow {
  std::vector<Id> text;                  // each chunk, after the context of its first example
  std::vector<std::uint32_t> positions;  // of the examples in that text, in their order
};

// A shuffle buffer for a text on the disk. The corpora are cut into chunks, at other offsets in each epoch.
// The chunks come in a seeded order, and one window of them is shuffled at a time.
class EpochWindows {
 public:
  // A window has `examples`, but the last of an epoch what is left. `width` is that of a context.
  EpochWindows(StoredText text, std::vector<CorpusShare> shares, Index examples, int width,
               std::uint64_t seed);

  Index examples() const { return examples_; }
  Index max_text_size() const;

  // The result depends only on the arguments, but consecutive windows are fastest.
  TextWindow make(Index epoch, Index number);

 private:
  // A corpus counts as a ring. Since it ends in a line end, no context reaches across the wrap-around.
  struct Chunk {
    CorpusShare corpus;
    Index offset, size;
  };

  // A chunk of an epoch, and how many examples come before it.
  struct Cursor {
    Index epoch = 0, chunk = 0, examples = 0;
  };

  Index chunks_of_copies(CorpusShare corpus) const;
  Chunk chunk_at(Cursor cursor) const;
  void append(Chunk chunk, TextWindow& window) const;

  StoredText text_;
  std::vector<CorpusShare> shares_;
  Index examples_, width_, chunk_size_;
  StepState keys_;
  std::vector<Index> first_chunks_ = {0};  // of each corpus before the shuffle, and then their number
  Cursor cursor_;
};

// Keeps the training text on the device: all of it, or else a window that moves on while the network trains.
class NgramLoader {
 public:
  // This rank takes the rows of each batch from `first_row` on.
  NgramLoader(const CslmModel& model, TrainingText text, const TrainingSettings& settings, Index first_row);

  // These two never change, so a CUDA graph can capture them.
  const NgramSource& source() const { return source_; }
  Ids outputs() const { return outputs_.span(); }  // for a shortlist: the text, with each word's output

  // Must come before each step.
  void prepare(Index epoch, Index batch);

 private:
  struct WindowId {
    Index epoch = 0, number = 0;
    bool operator==(const WindowId&) const = default;
  };

  void allocate_text(Index size);
  void upload_text(std::span<const Id> piece, Index at);
  void read_ahead(WindowId name);

  const CslmModel& model_;
  Buffer<Id> text_, outputs_;
  Buffer<CorpusShare> shares_;
  Buffer<std::uint32_t> positions_;
  NgramSource source_;

  std::optional<EpochWindows> windows_;
  WindowId current_, next_;
  std::future<TextWindow> next_window_;  // last, so that it ends before what it uses
};

}  // namespace weft
