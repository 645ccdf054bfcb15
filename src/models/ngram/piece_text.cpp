// Learns pieces from a sample of a corpus, and numbers the corpus with them.
#include "models/ngram/piece_text.h"

#include <random>

#include "base/threads.h"

namespace weft {
namespace {

// Calls take(words, ends_line) for each line of a block, of which the last may go on in the next.
template <class Take>
void for_each_line_of(const TextBlock& block, const Take& take) {
  for (size_t begin = 0, end = 0; begin < block.text.size(); begin = end + 1) {
    end = std::min(block.text.find('\n', begin), block.text.size());
    Tokens words = split_tokens(std::string_view(block.text).substr(begin, end - begin));
    strip_markers(words);
    take(words, end < block.text.size());
  }
}

// Each line draws a number, and stays while that is below a bound, which falls whenever the sample is full.
Names sample_lines(TextBlocks& text) {
  constexpr size_t most_bytes = size_t{1} << 24;
  std::vector<std::pair<std::uint64_t, std::string>> drawn;
  std::mt19937_64 random;
  std::uint64_t bound = std::mt19937_64::max();
  size_t bytes = 0;
  for (TextBlock block; text.next(block);) {
    for_each_line_of(block, [&](const Tokens& words, bool) {
      if (const std::uint64_t number = random(); number <= bound && !words.empty())
        bytes += drawn.emplace_back(number, join_list(words, " ")).second.size();
    });
    while (bytes > most_bytes && drawn.size() > 1) {
      bound -= bound / 8;
      for (const auto& [number, line] : drawn) bytes -= number > bound ? line.size() : 0;
      std::erase_if(drawn, [&](const auto& each) { return each.first > bound; });
    }
  }
  Names lines;
  for (auto& each : drawn) lines.push_back(std::move(each.second));
  return lines;
}

// Counts the tokens of a text in any order, and gives them ids that do not depend on it.
class TokenCounts {
 public:
  TokenCounts() {
    add(sentence_end, 0);
    add(unknown_word, 0);
  }

  // What an ARPA file could not hold as a word is <unk>.
  Id add_piece(std::string_view piece, Index count) {
    return add(is_sentence_marker(piece) || std::ranges::any_of(piece, is_space) ? unknown_word : piece,
               count);
  }

  Id add(std::string_view token, Index count) {
    const Id id = tokens_.insert(token).first;
    counts_.resize(tokens_.size());
    counts_[id] += count;
    return id;
  }

  const WordTable& tokens() const { return tokens_; }

  Vocabulary vocabulary(const std::string& name) const {
    if (tokens_.size() == 2) throw Error("{}: there are no words in it; check the file", name);
    std::vector<WordCount> all(tokens_.size());
    for (Id id = 0; id < tokens_.size(); ++id) all[id] = {tokens_[id], counts_[id]};
    std::ranges::sort(all, {}, &WordCount::word);
    return {std::move(all), {.min_count = 0}};
  }

 private:
  WordTable tokens_;
  std::vector<Index> counts_;
};

}  // namespace

void require_pieces(const BackoffModel& model, const std::string& name, const PieceModel& pieces) {
  if (const std::optional<PieceModel> own = pieces_of(model)) {
    if (*own == pieces) return;
    throw Error("{}: this model has other pieces of its own; use it alone, and without {}", name,
                option_name("spm"));
  }
  // Runs of characters that have no piece may be many of its words, but are rare ones.
  constexpr double least_share = 0.8;
  const PieceSplitter splitter(pieces);
  double all = 0, of_pieces = 0;
  for (Id id = 0; id < model.words().size(); ++id) {
    if (id == model.unknown() || id == model.start() || id == model.end()) continue;
    const double probability = std::pow(10.0, model.levels().front().probabilities[id]);
    all += probability;
    of_pieces += splitter.pieces().find(model.words()[id]) != no_word ? probability : 0;
  }
  if (of_pieces < least_share * all) {
    throw Error(
        "{}: this model's words are not the pieces of that SentencePiece model; give it only the one "
        "that split its training text",
        name);
  }
}

PieceModel learn_pieces(TextBlocks text, int size, const std::string& name) {
  TokenCounts counts;
  std::vector<Id> ids;
  for (const std::string& line : sample_lines(text)) {
    for (const std::string_view word : split_tokens(line)) ids.push_back(counts.add_piece(word, 1));
    ids.push_back(counts.add(sentence_end, 1));
  }
  Vocabulary vocabulary = counts.vocabulary(name);
  remap_ids(ids, counts.tokens(), vocabulary.words());
  return PieceModel::train({std::move(vocabulary), 0, {std::move(ids), {}}}, size, /*uses_nfc=*/true, name);
}

SentencesIn<StoredText> store_pieces(TextBlocks text, const PieceModel& pieces, const CorpusSource& source,
                                     Index memory) {
  std::vector<PieceSplitter> splitters = {PieceSplitter(pieces)};
  while (std::ssize(splitters) < thread_count()) splitters.push_back(splitters.front().clone());
  IdStore store(memory, source.temp_dir);
  TokenCounts counts;
  std::mutex mutex;
  for_each_block(text, [&](TextBlock& block, int worker) {
    PieceSplitter& splitter = splitters[worker];
    WordTable seen;  // in this block, after the line end
    seen.insert(std::string_view("\n"));
    std::vector<Id> ids;
    for_each_line_of(block, [&](const Tokens& words, bool ends_line) {
      for (const Id piece : splitter.split(words)) ids.push_back(seen.insert(splitter.spelling(piece)).first);
      if (ends_line) ids.push_back(end_id);
    });
    std::vector<Index> times(seen.size());
    for (const Id id : ids) ++times[id];
    std::vector<Id> new_ids(seen.size());
    {
      const std::lock_guard lock(mutex);
      counts.add(sentence_end, times[end_id]);
      for (Id id = end_id + 1; id < seen.size(); ++id) new_ids[id] = counts.add_piece(seen[id], times[id]);
    }
    for (Id& id : ids) id = new_ids[id];
    store.put(block.number, std::move(ids));
  });
  Vocabulary vocabulary = counts.vocabulary(corpus_name(source.paths));
  StoredText stored(std::move(store), text.line_counts(), end_id);
  remap_ids(stored, counts.tokens(), vocabulary.words());
  return {std::move(vocabulary), 0, std::move(stored)};
}

}  // namespace weft
