// Reads a corpus once, on all threads.
#include "text/corpus.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/input_file.h"
#include "base/numbers.h"

#include "text/word_counter.h"

namespace weft {
namespace {

// Gives each id its new number, and drops those that have none.
void renumber(std::vector<Id>& ids, const std::vector<Id>& new_ids) {
  size_t kept = 0;
  for (const Id id : ids) {
    ids[kept] = new_ids[id];
    kept += ids[kept] != no_word ? 1 : 0;
  }
  ids.resize(kept);
}

// `number_words` gives a number, or no_word, to each word of a block.
IdStore read_blocks(const CorpusSource& source,
                    const std::function<std::vector<Id>(const ScannedBlock&)>& number_words) {
  TextBlocks text(source.paths);
  IdStore blocks(source.memory, source.temp_dir);
  scan(text, [&](const ScannedBlock& block) {
    std::vector<Id> ids = block.ids;
    renumber(ids, number_words(block));
    blocks.put(block.number, std::move(ids));
  });
  return blocks;
}

// Counts the words of a given vocabulary.
class KnownWords {
 public:
  explicit KnownWords(const Vocabulary& vocabulary) : words_(vocabulary.words()), counts_(words_.size()) {}

  std::vector<Id> add(const ScannedBlock& block) {
    std::vector<Id> ids(block.words.size());
    for (Id id = 0; id < block.words.size(); ++id) {
      ids[id] = words_.find(block.words[id]);
      if (ids[id] != no_word) counts_[ids[id]] += block.counts[id];
    }
    return ids;
  }

  std::vector<Index> counts(const CorpusSource& source) const {
    if (std::all_of(counts_.begin() + 1, counts_.end(), [](Index count) { return count == 0; }))
      throw unrelated_vocabulary(source);
    return {counts_.begin(), counts_.end()};
  }

 private:
  const WordTable& words_;
  std::vector<std::atomic<Index>> counts_;
};

// The file only selects the words here, so the limits apply to the new counts.
Vocabulary count_listed_words(const CorpusSource& source) {
  const Vocabulary listed = with_words(read_vocabulary(LineReader(source.vocabulary_path), {.min_count = 0}),
                                       input_name(source.vocabulary_path), source);
  TextBlocks text(source.paths);
  KnownWords known(listed);
  scan(text, [&](const ScannedBlock& block) { known.add(block); });
  const std::vector<Index> counts = known.counts(source);
  std::vector<WordCount> candidates(listed.size());
  for (Id id = 0; id < listed.size(); ++id) candidates[id] = {listed.words()[id], counts[id]};
  return {std::move(candidates), source.limits};
}

Vocabulary count_all_words(const CorpusSource& source) {
  TextBlocks text(source.paths);
  WordCounter counter(source.memory);
  scan(text, [&](const ScannedBlock& block) { counter.add(block); });
  return counter.vocabulary(source.limits);
}

Corpus read_with_given_vocabulary(const CorpusSource& source) {
  Vocabulary vocabulary = given_vocabulary(source);
  KnownWords known(vocabulary);
  IdStore blocks = read_blocks(source, [&](const ScannedBlock& block) { return known.add(block); });
  std::vector<Index> counts = known.counts(source);
  return {std::move(vocabulary), std::move(counts), std::move(blocks)};
}

Corpus read_and_count(const CorpusSource& source) {
  WordCounter counter(source.memory);
  IdStore blocks = read_blocks(source, [&](const ScannedBlock& block) { return counter.add(block); });
  Vocabulary vocabulary = with_words(counter.vocabulary(source.limits), corpus_name(source.paths), source);
  const std::vector<Id> final_ids = counter.final_ids(vocabulary);
  blocks.rewrite([&](Index, std::vector<Id>& ids) { renumber(ids, final_ids); });
  std::vector<Index> counts(vocabulary.counts().begin(), vocabulary.counts().end());
  return {std::move(vocabulary), std::move(counts), std::move(blocks)};
}

}  // namespace

Index Corpus::size() const { return std::accumulate(counts.begin(), counts.end(), Index{0}); }

Vocabulary with_words(Vocabulary vocabulary, const std::string& name, const CorpusSource& source) {
  if (vocabulary.size() > 1) return vocabulary;
  if (vocabulary.highest_count() == 0) throw Error("{}: there are no words in it; check the file", name);
  throw Error(
      "{}: no word occurs {} times or more (the commonest occurs {} times); lower {} or give more text", name,
      source.limits.min_count, vocabulary.highest_count(), source.min_count_name);
}

Error unrelated_vocabulary(const CorpusSource& source) {
  return Error("{}: none of the words of {} is in it; check that the two belong together",
               corpus_name(source.paths), input_name(source.vocabulary_path));
}

Vocabulary count_words(const CorpusSource& source) {
  return with_words(source.vocabulary_path.empty() ? count_all_words(source) : count_listed_words(source),
                    corpus_name(source.paths), source);
}

Vocabulary given_vocabulary(const CorpusSource& source) {
  return with_words(read_vocabulary(LineReader(source.vocabulary_path), source.limits),
                    input_name(source.vocabulary_path), source);
}

Corpus read_corpus(const CorpusSource& source) {
  return source.vocabulary_path.empty() ? read_and_count(source) : read_with_given_vocabulary(source);
}

std::string describe(const Vocabulary& vocabulary, Index tokens) {
  return fmt::format("{} words in the vocabulary, {} tokens in the text", show_count(vocabulary.size() - 1),
                     show_count(tokens));
}

}  // namespace weft
