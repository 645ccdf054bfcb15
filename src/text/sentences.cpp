// Reads a text as a language model does.
#include "text/sentences.h"

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/input_file.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "text/tokens.h"
#include "text/word_counter.h"

namespace weft {
namespace {

// Gives a number to each word of a block.
using Numbering = std::function<std::vector<Id>(const ScannedBlock&)>;

// Until a text has its final ids, this stands for a sentence mark in the wrong place.
constexpr Id stray_mark = no_word;

std::vector<Id> number_block(const ScannedBlock& block, const Numbering& numbering) {
  std::vector<Id> numbers = numbering(block);
  if (const Id start = block.words.find(sentence_start); start != no_word) numbers[start] = stray_mark;
  std::vector<Id> ids = block.ids;
  for (Id& id : ids) id = numbers[id];
  for (const Index place : block.stray_ends) ids[place] = stray_mark;
  return ids;
}

std::vector<Id> join(std::vector<std::vector<Id>> blocks) {
  size_t size = 0;
  for (const std::vector<Id>& block : blocks) size += block.size();
  require_memory(static_cast<double>(size * sizeof(Id)), "the text", "use a part of it, or more memory");
  std::vector<Id> ids;
  ids.reserve(size);
  for (std::vector<Id>& block : blocks) {
    ids.insert(ids.end(), block.begin(), block.end());
    block = std::vector<Id>();
  }
  return ids;
}

std::vector<Id> read_ids(TextBlocks& text, const Numbering& numbering) {
  std::vector<std::vector<Id>> blocks;
  std::mutex mutex;
  scan(text, [&](const ScannedBlock& block) {
    constexpr double headroom = 16 << 20;
    require_memory(headroom, "more of the text", "use a part of it, or more memory");
    std::vector<Id> ids = number_block(block, numbering);
    const std::lock_guard lock(mutex);
    blocks.resize(std::max(std::ssize(blocks), block.number + 1));
    blocks[block.number] = std::move(ids);
  });
  return join(std::move(blocks));
}

std::vector<Index> find_file_ends(const std::vector<Id>& ids, std::span<const Index> line_counts,
                                  Id line_end) {
  std::vector<Index> ends;
  Index at = 0;
  for (Index lines : line_counts.first(line_counts.size() - 1)) {
    while (lines > 0) lines -= ids[at++] == line_end ? 1 : 0;
    ends.push_back(at);
  }
  ends.push_back(std::ssize(ids));
  return ends;
}

void warn_of_stray_marks(const NumberedText& text, const std::vector<std::string>& paths, Id line_end) {
  const auto first = std::find(text.ids.begin(), text.ids.end(), stray_mark);
  if (first == text.ids.end()) return;
  const std::vector<Index>& ends = text.file_ends;
  const Index file = std::upper_bound(ends.begin(), ends.end(), first - text.ids.begin()) - ends.begin();
  const Index line = 1 + std::count(text.ids.begin() + (file > 0 ? ends[file - 1] : 0), first, line_end);
  warn("{}:{}: a <s> or </s> inside a line is read as <unk> ({} in all); put each sentence on its own line",
       input_name(paths.empty() ? "-" : paths[file]), line,
       show_count(std::count(first, text.ids.end(), stray_mark)));
}

// `line_end` is the number that `numbering` gives to </s>.
NumberedText read_text(const std::vector<std::string>& paths, Id line_end, const Numbering& numbering) {
  TextBlocks blocks(paths);
  NumberedText text;
  text.ids = read_ids(blocks, numbering);
  text.file_ends = find_file_ends(text.ids, blocks.line_counts(), line_end);
  warn_of_stray_marks(text, paths, line_end);
  return text;
}

NumberedText read_serial_numbers(const CorpusSource& source, WordCounter& counter) {
  return read_text(source.paths, end_id, [&](const ScannedBlock& block) {
    std::vector<Id> serials = counter.add(block);
    if (counter.is_exact()) return serials;
    throw Error("{}: the counts of its words outgrew {}; raise --memory", corpus_name(source.paths),
                show_bytes(static_cast<double>(source.memory)));
  });
}

// A word that has no new id becomes `unknown`.
void renumber(std::span<Id> ids, const std::vector<Id>& new_ids, Id unknown) {
  constexpr Index piece = 1 << 18;
  parallel_for(divide_up(std::ssize(ids), piece), [&](Index number, int) {
    for (Id& id : ids.subspan(number * piece, std::min(piece, std::ssize(ids) - number * piece)))
      id = id == stray_mark || new_ids[id] == no_word ? unknown : new_ids[id];
  });
}

// All but the sentence marks and <unk>.
std::vector<WordCount> ordinary_words(const Vocabulary& vocabulary) {
  std::vector<WordCount> found;
  for (Id id = end_id + 1; id < vocabulary.size(); ++id) {
    const std::string_view word = vocabulary.words()[id];
    if (word != sentence_start && word != unknown_word) found.push_back({word, vocabulary.counts()[id]});
  }
  return found;
}

Vocabulary within_limits(const Vocabulary& all, const std::string& name, const CorpusSource& source) {
  return with_words({ordinary_words(all), source.limits}, name, source);
}

Vocabulary listed_words(const CorpusSource& source) {
  return within_limits(read_vocabulary(LineReader(source.vocabulary_path), {.min_count = 0}),
                       input_name(source.vocabulary_path), source);
}

// The chosen words as often as they were seen, </s> once a line, and <unk> for all the other tokens.
Vocabulary recount(const Vocabulary& chosen, const Vocabulary& seen, const std::vector<Id>& serials) {
  const Index lines = std::count(serials.begin(), serials.end(), end_id);
  Index others = std::ssize(serials) - lines;
  std::vector<WordCount> words = ordinary_words(chosen);
  for (WordCount& each : words) {
    const Id id = seen.words().find(each.word);
    each.count = id == no_word ? 0 : seen.counts()[id];
    others -= each.count;
  }
  words.push_back({sentence_end, lines});
  words.push_back({unknown_word, others});
  return {std::move(words), {.min_count = 0}};
}

Index count_seen_words(const Vocabulary& vocabulary) {
  const std::vector<WordCount> words = ordinary_words(vocabulary);
  return std::count_if(words.begin(), words.end(), [](const WordCount& each) { return each.count > 0; });
}

}  // namespace

Sentences read_sentences(const CorpusSource& source) {
  std::optional<Vocabulary> chosen;
  if (!source.vocabulary_path.empty()) chosen = listed_words(source);
  WordCounter counter(source.memory);
  NumberedText text = read_serial_numbers(source, counter);
  const Vocabulary seen = counter.vocabulary({.min_count = 0});
  if (!chosen) chosen = within_limits(seen, corpus_name(source.paths), source);

  Vocabulary vocabulary = recount(*chosen, seen, text.ids);
  const Index kept_words = count_seen_words(vocabulary);
  if (kept_words == 0) throw unrelated_vocabulary(source);
  renumber(text.ids, counter.final_ids(vocabulary), vocabulary.words().find(unknown_word));
  return {std::move(vocabulary), count_seen_words(seen) - kept_words, std::move(text)};
}

void translate_ids(std::span<Id> text, const WordTable& from, const WordTable& to) {
  std::vector<Id> new_ids(from.size());
  for (Id id = 0; id < from.size(); ++id) new_ids[id] = to.find(from[id]);
  renumber(text, new_ids, to.find(unknown_word));
}

NumberedText number_text(const std::vector<std::string>& paths, const WordTable& words) {
  const Id unknown = words.find(unknown_word);
  NumberedText text = read_text(paths, words.find(sentence_end), [&](const ScannedBlock& block) {
    std::vector<Id> ids(block.words.size());
    for (Id id = 0; id < block.words.size(); ++id) ids[id] = words.find(block.words[id]);
    std::replace(ids.begin(), ids.end(), no_word, unknown);
    return ids;
  });
  std::replace(text.ids.begin(), text.ids.end(), stray_mark, unknown);
  return text;
}

}  // namespace weft
