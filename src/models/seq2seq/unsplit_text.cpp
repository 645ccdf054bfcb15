// Stores a text by blocks, samples it, and splits it into pieces.
#include "models/seq2seq/unsplit_text.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "base/logging.h"
#include "base/threads.h"
#include "models/seq2seq/data.h"
#include "text/piece_splitter.h"

namespace weft {

class UnsplitText::BlockWords {
 public:
  static std::vector<Id> pack(const WordTable& words) {
    std::string text;
    for (Id id = 0; id < words.size(); ++id) text.append(words[id]).append(" ");
    std::vector<Id> packed((text.size() + sizeof(Id) - 1) / sizeof(Id));
    text.resize(packed.size() * sizeof(Id), ' ');
    std::memcpy(packed.data(), text.data(), text.size());
    return packed;
  }

  // Does nothing if it has that block already.
  void load(const IdStore& tables, Index block) {
    if (std::exchange(block_, block) == block) return;
    const std::span<const Id> packed = tables.get(block, buffer_);
    words_ = split_tokens({reinterpret_cast<const char*>(packed.data()), packed.size_bytes()});
  }

  std::string_view operator[](Id id) const { return id == no_word ? unknown_word : words_[id]; }

 private:
  Index block_ = -1;
  std::vector<Id> buffer_;
  Tokens words_;
};

std::vector<TextRange> sample_ranges(Index size, Index tokens) {
  if (size <= tokens) return {{0, size}};
  constexpr Index usual_span = 512;
  const Index count = divide_up(tokens, usual_span), stride = size / count;
  std::vector<TextRange> ranges(count);
  for (Index i = 0; i < count; ++i) ranges[i] = {i * stride, std::min(usual_span, stride)};
  return ranges;
}

UnsplitText::UnsplitText(const CorpusSource& source, Index memory)
    : tables_(memory, source.temp_dir),
      ids_(store_numbered_text(source, memory, [this](const ScannedBlock& block) {
        tables_.put(block.number, BlockWords::pack(block.words));
        return first_ids(block.words.size());
      })) {
  if (ids_.size() == ids_.lines())
    throw Error("{}: there are no words in it; check the file", corpus_name(source.paths));
}

void UnsplitText::spill() {
  tables_.spill();
  ids_.spill();
}

Sentences UnsplitText::sample(const std::vector<const UnsplitText*>& texts, Index tokens) {
  WordTable all;
  all.insert(sentence_end);
  all.insert(unknown_word);
  std::vector<Id> sample;
  for (const UnsplitText* const text : texts) {
    const std::vector<Index>& starts = text->ids_.block_starts();
    BlockWords words;
    for (const TextRange range : sample_ranges(text->ids_.size(), tokens / std::ssize(texts))) {
      Index at = range.begin;
      text->ids_.visit(range, [&](std::span<const Id> chunk) {
        words.load(text->tables_, std::ranges::upper_bound(starts, at) - starts.begin() - 1);
        for (const Id id : chunk) sample.push_back(all.insert(words[id]).first);
        at += std::ssize(chunk);
      });
      if (sample.back() != end_id) sample.push_back(end_id);
    }
  }
  std::vector<WordCount> listed(all.size());
  for (Id id = 0; id < all.size(); ++id) listed[id] = {all[id], 0};
  return {Vocabulary(std::move(listed), {.min_count = 0}), 0, {std::move(sample), {}}};
}

SentencesIn<StoredText> UnsplitText::split(const PieceModel& pieces, IdStore store) const {
  const WordTable all = pieces.all_pieces();
  const PieceSplitter model(pieces);
  std::vector<PieceSplitter> splitters;
  while (std::ssize(splitters) < thread_count()) splitters.push_back(model.clone());
  std::vector<Id> new_ids = all.find_all(model.pieces());
  const Id unknown = all.find(unknown_word);
  std::ranges::replace_if(
      new_ids, [](Id id) { return id == no_word || id == end_id; }, unknown);

  const std::vector<Index>& starts = ids_.block_starts();
  Progress progress("splitting into pieces", ids_.size(), "words");
  std::mutex mutex;
  Index done = 0;
  parallel_for(tables_.blocks(), [&](Index block, int worker) {
    BlockWords words;
    words.load(tables_, block);
    std::vector<Id> ids;
    Tokens line;
    const auto add_line = [&] {
      for (const Id piece : splitters[worker].split(line))
        ids.push_back(piece < std::ssize(new_ids) ? new_ids[piece] : unknown);
      line.clear();
    };
    const TextRange range{starts[block], starts[block + 1] - starts[block]};
    ids_.visit(range, [&](std::span<const Id> chunk) {
      for (const Id id : chunk) {
        if (id == end_id) {
          add_line();
          ids.push_back(end_id);
        } else {
          line.push_back(words[id]);
        }
      }
    });
    if (!line.empty()) add_line();  // which goes on in the next block
    ids.shrink_to_fit();
    store.put(block, std::move(ids));
    const std::lock_guard lock(mutex);
    progress.update(done += range.size);
  });

  StoredText text(std::move(store), std::array{ids_.lines()}, end_id);
  std::vector<WordCount> counts(all.size());
  for (Id id = 0; id < all.size(); ++id) counts[id].word = all[id];
  text.visit([&](std::span<const Id> ids) {
    for (const Id id : ids) ++counts[id].count;
  });
  Vocabulary vocabulary(std::move(counts), {.min_count = 0});
  remap_ids(text, all, vocabulary.words());
  return {std::move(vocabulary), 0, std::move(text)};
}

}  // namespace weft
