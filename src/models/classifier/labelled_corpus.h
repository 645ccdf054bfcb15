// A classifier's training text as ids, in memory or in a temporary file, and ready to be read in any order.
#pragma once

#include "models/classifier/features.h"
#include "text/corpus.h"
#include "text/record_stream.h"

namespace weft {

// The distinct labels of a record, and its preprocessed text. They come from its label field, and otherwise
// from its tokens that begin with label_prefix.
void prepare_labelled(const ParsedRecord& record, const std::string& file, const RecordOptions& options,
                      Preprocessing preprocessing, std::string& tokens, Names& labels);

// Warns of the texts that had no label, and throws if none had one.
void report_unlabelled(const RecordStream& input, Index labelled, Index unlabelled);

struct LabelledExample {
  std::span<const Id> labels, tokens;

  // Takes the first example off stored ids: the number of labels, the labels, the number of ids, the ids.
  static LabelledExample take(std::span<const Id>& ids) {
    const std::span<const Id> labels = ids.subspan(1, ids[0]);
    const std::span<const Id> tokens = ids.subspan(labels.size() + 2, ids[labels.size() + 1]);
    ids = ids.subspan(labels.size() + tokens.size() + 2);
    return {labels, tokens};
  }

  // Calls known(id) or rare(word) for each token, </s> included. A word outside the vocabulary still has
  // n-grams, so it is stored as its negated length and its bytes.
  template <class Known, class Rare>
  void for_each_word(const Known& known, const Rare& rare) const {
    for (size_t at = 0; at < tokens.size(); ++at) {
      if (tokens[at] >= 0) {
        known(tokens[at]);
      } else {
        rare(std::string_view(reinterpret_cast<const char*>(&tokens[at + 1]), -tokens[at]));
        at += divide_up(-tokens[at], sizeof(Id));
      }
    }
  }
};

// Consecutive examples, which an epoch shuffles as one: a single example, unless the text is large.
struct ExampleRun {
  Id block, begin, size;
};

struct LabelledSource {
  CorpusSource corpus;  // a min_count of 0 follows the size of the text
  std::string label_field, valid_path;
  bool skips_broken = false;
  bool prunes_singletons = false;  // makes such a min_count 2 or more
};

class LabelledCorpus {
 public:
  // Throws unless the text has two or more labels.
  LabelledCorpus(const LabelledSource& source, Preprocessing preprocessing);

  // Where they lie in memory, or else in `buffer`. Safe to call from several threads.
  std::span<const Id> ids(ExampleRun run, std::vector<Id>& buffer) const {
    return blocks_.get_part(run.block, run.begin, run.size, buffer);
  }

  void prefetch(ExampleRun run) const {
    if (blocks_.is_spilled()) return;
    std::vector<Id> unused;
    const std::span<const Id> held = ids(run, unused);
    __builtin_prefetch(&held.front());
    __builtin_prefetch(&held.back());
  }

  std::vector<ExampleRun> runs, valid_runs;  // each of the second is one example

  // Of the training text. The labels come by falling count.
  WordTable words, labels;
  std::vector<Index> label_counts;
  Index examples = 0, examples_with_several_labels = 0, tokens = 0, min_count = 1;
  std::string checksum;

 private:
  void read(RecordStream input, Preprocessing preprocessing, bool is_valid, IdStore& texts);
  void find_words(const IdStore& texts, Index training_blocks, const LabelledSource& source);
  std::vector<Id> rank_labels(const std::string& name);
  void number(IdStore& texts, Index training_blocks, std::span<const Id> label_ids);

  IdStore blocks_;
};

}  // namespace weft
