// The file of phrases, and their use on a text.
#include "text/phrases.h"

#include <algorithm>
#include <limits>

#include "base/machine.h"
#include "base/numbers.h"
#include "text/filter.h"
#include "text/word_at.h"

namespace weft {
namespace {

constexpr std::string_view phrase_file_mark = "weft-phrases";
constexpr int phrase_file_version = 1;

// 0 if the line is not a header.
int phrase_version_in(std::string_view line) {
  const std::vector<std::string_view> fields = split_tokens(line);
  return fields.size() == 2 && fields[0] == phrase_file_mark ? parse_number<int>(fields[1]).value_or(0) : 0;
}

void read_phrase_header(LineReader& in) {
  std::string_view line;
  if (!in.next(line)) throw Error("{}: the file is empty; weft-phrases --save writes phrases", in.name());
  const int version = phrase_version_in(line);
  if (version < 1) {
    throw in.error("a file of phrases begins with the line '{} {}', not {}; weft-phrases --save writes one",
                   phrase_file_mark, phrase_file_version, quote(line));
  }
  if (version > phrase_file_version)
    throw in.error("these phrases have format version {}; use a newer weft", version);
}

void require_phrase_memory(Index bytes, Index phrases) {
  require_memory(static_cast<double>(bytes), fmt::format("{} phrases", show_count(phrases)),
                 "raise --threshold for fewer, or give the process more memory");
}

// A half-empty table soon tells that a pair is not in it.
PairTable table_of_phrases(const PhraseList& list) {
  require_phrase_memory(2 * list.size() * PairTable::bytes_per_pair, list.size());
  PairTable pairs(2 * list.size());
  for (const Phrase& phrase : list.phrases) pairs.add(phrase.pair, 1);
  return pairs;
}

class PhraseJoiner {
 public:
  explicit PhraseJoiner(const PhraseList& list) : words_(list.words), pairs_(table_of_phrases(list)) {}

  // Which of two overlapping phrases is joined can depend on the block before, so that waits for its turn.
  std::string rewrite(TextBlock& block, const AwaitTurn& await_turn) {
    std::vector<Match> matches;
    std::string text = find_matches(block, matches);
    await_turn();
    size_t end_of_join = ends_in_join_ ? 0 : std::string::npos;
    for (const Match match : matches) {
      if (match.space == end_of_join) continue;
      text[match.space] = '_';
      end_of_join = match.end;
      ++joins_;
    }
    ends_in_join_ = end_of_join == text.size();
    return text;
  }

  Index joins() const { return joins_; }

 private:
  // Where the space inside a phrase is, and where its second word ends.
  struct Match {
    size_t space, end;
  };

  // Returns the block's tokens, with one space before each that does not start a line.
  std::string find_matches(TextBlock& block, std::vector<Match>& matches) const {
    std::string text(block.text.size() + 1, ' ');
    size_t size = 0;
    bool starts_line = block.starts_line;
    Id before = words_.find(block.token_before);
    const auto take_token = [&](const WordKey& token) {
      const size_t space = size;
      size += std::exchange(starts_line, false) ? 0 : 1;
      size += token.text.copy(&text[size], token.text.size());
      const WordPair pair{before, words_.find(token)};
      if (pair.first != no_word && pair.second != no_word && pairs_.has(pair))
        matches.push_back({space, size});
      before = pair.second;
    };
    walk_tokens(block.text, take_token, [&] {
      text[size++] = '\n';
      starts_line = true;
      before = no_word;
    });
    text.resize(size);
    return text;
  }

  const WordTable& words_;
  PairTable pairs_;
  bool ends_in_join_ = false;
  Index joins_ = 0;
};

}  // namespace

void PhraseList::add(std::string_view first, std::string_view second, double score) {
  if (phrases.size() == phrases.capacity()) {
    const Index room = std::max<Index>(1024, 2 * size());
    require_phrase_memory(room * Index{sizeof(Phrase)}, room);
    phrases.reserve(room);
  }
  phrases.push_back({{words.insert(first).first, words.insert(second).first}, score});
}

bool is_phrase_file(ByteReader& bytes) {
  const std::string_view start = bytes.peek(64).substr(0, 64);
  return phrase_version_in(start.substr(0, start.find_first_of("\r\n"))) > 0;
}

PhraseList read_phrases(LineReader in) {
  read_phrase_header(in);
  PhraseList list;
  for (std::string_view line; in.next(line);) {
    const std::vector<std::string_view> fields = split_tokens(line);
    if (fields.empty()) continue;
    std::optional<double> score;
    if (fields.size() == 2) score = std::numeric_limits<double>::infinity();
    if (fields.size() == 3) score = parse_number<double>(fields[2]);
    if (!score) {
      throw in.error("{} is not two words and perhaps a score, such as 'new york 512.5'; mend or delete it",
                     quote(line));
    }
    list.add(fields[0], fields[1], *score);
  }
  return list;
}

void write_phrases(const PhraseList& list, OutputFile& out) {
  out.print("{} {}\n", phrase_file_mark, phrase_file_version);
  for (const auto& [pair, score] : list.phrases)
    out.print("{}\t{}\t{}\n", list.words[pair.first], list.words[pair.second], score);
}

Index join_phrases(const PhraseList& list, TextBlocks& text, OutputFile& out) {
  PhraseJoiner joiner(list);
  filter_text(text, out, [&](TextBlock& block, const AwaitTurn& await_turn) {
    return joiner.rewrite(block, await_turn);
  });
  return joiner.joins();
}

}  // namespace weft
