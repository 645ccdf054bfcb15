// Which rows make the batches of an epoch.
#pragma once

#include <memory>

#include "dist/ranks.h"
#include "models/seq2seq/parallel_corpus.h"

namespace weft {

// The size of a batch is that of a step, with all its ranks and parts.
struct Batching {
  Index lines = 1;
  Index tokens = 0;           // if not 0, a batch has this many target tokens, in place of `lines`
  Index stream_steps = 0;     // if not 0, the text is one stream, of which a batch takes this many steps
  double source_dropout = 0;  // the probability that a source is dropped from a row
  std::uint64_t seed = 1;
};

// A batch of so many lines has targets of similar length, the longest first, so that little of it is padding.
// A batch of so many tokens is for packing. It is a stratified sample by length, as is any range of its rows,
// so all have nearly the same numbers of lines, source tokens and target tokens.
//
// They depend only on the seed and the epoch; for a corpus in a file, on its memory and the ranks too.
class Batches {
 public:
  virtual ~Batches() = default;

  virtual Index count() const = 0;   // in an epoch
  virtual Index tokens() const = 0;  // of the targets, in an epoch

  // Whether the batches below are only this rank's shards, as it reads no more of the corpus.
  virtual bool is_sharded() const { return false; }

  // Valid until the next call. It can be empty.
  virtual Minibatch take(Index epoch, Index batch) = 0;

  // Made-up lines, whose first rows need as much memory as so many of any batch. A batch of tokens can exceed
  // it, but hardly ever does.
  virtual const Minibatch& largest() const = 0;
};

// The corpus must outlive the result.
std::unique_ptr<Batches> make_batches(const ParallelCorpus& corpus, const Batching& batching, Id bos,
                                      int own_rank = rank(), int ranks = world_size());

}  // namespace weft
