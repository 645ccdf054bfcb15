// Reads ARPA files on all threads, with the quirks of each toolkit that writes them.
#include "models/ngram/arpa.h"

#include <deque>
#include <mutex>

#include "base/logging.h"
#include "base/machine.h"
#include "base/threads.h"
#include "io/line_reader.h"
#include "text/text_blocks.h"

namespace weft {
namespace {

// ---- Parsing a block of lines

// The entries of one length, and what is needed to read them.
struct ArpaSection {
  std::string file;
  int length;
  bool is_last;
  WordTable& words;                     // unigrams add to them
  std::span<const NgramLevel> shorter;  // the levels before this one
};

struct ArpaBlock {
  Index first_line = 0, lines = 0;
  std::vector<NgramEntry> entries;  // one for each line; it has no context if blank or detached
  Index count = 0;                  // of the lines that are not blank
  std::vector<std::pair<std::vector<Id>, DetachedNgram>> detached;
  Index positive_line = 0, unused_backoff_line = 0;  // the first with this fault, or 0

  // Deferred, so that the first error in the file is reported, whichever thread finds one first.
  std::exception_ptr failure;
};

// Other white space, such as VT, belongs to a word.
constexpr bool is_separator(char byte) { return byte == ' ' || byte == '\t'; }
constexpr bool ends_field(char byte) { return is_separator(byte) || byte == '\n'; }

// Steps through the fields of a text that ends in LF and padding.
class FieldCursor {
 public:
  FieldCursor(const ArpaSection& section, std::string_view text, Index first_line)
      : section_(section), at_(text.data()), end_(at_ + text.size()), line_(first_line) {}

  Index line() const { return line_; }

  bool has_field() {
    while (is_separator(*at_)) ++at_;
    return *at_ != '\n';
  }

  void next_line() {
    if (has_field()) throw wrong_fields("many");
    ++at_;
    ++line_;
  }

  // The logarithm of 0 reads as -99, so that sums stay finite.
  float take_number() {
    constexpr double largest = 1e30;
    double value = 0;
    const auto [stop, problem] = std::from_chars(at_ + (*at_ == '+' ? 1 : 0), end_, value);
    if (problem != std::errc() || !ends_field(*stop) || !(value < largest)) {
      throw Error("{}:{}: expected a log10 value such as -1.25, not {}; correct this {}-gram", section_.file,
                  line_, quote(word_at<ends_field>(at_).text), section_.length);
    }
    at_ = stop;
    return value < -largest ? -99 : static_cast<float>(value);
  }

  Id take_word() {
    if (!has_field()) throw wrong_fields("few");
    const WordKey word = word_at<ends_field>(at_);
    at_ += word.text.size();
    if (section_.length == 1) return section_.words.insert(word).first;
    if (const Id id = section_.words.find(word); id != no_word) [[likely]]
      return id;
    if (word.text == "<UNK>") return section_.words.find(unknown_word);
    throw Error("{}:{}: {} is not among the 1-grams; add it there, or delete this {}-gram", section_.file,
                line_, quote(word.text), section_.length);
  }

 private:
  Error wrong_fields(std::string_view how) const {
    return Error(
        "{}:{}: too {} fields for a {}-gram; write a log10 probability, its words and perhaps a back-off",
        section_.file, line_, how, section_.length);
  }

  const ArpaSection& section_;
  const char *at_, *end_;
  Index line_;
};

// `words` is [position in the n-gram, line], with no_word in blank lines.
void find_contexts(const ArpaSection& section, std::span<const Id> words, ArpaBlock& block) {
  const auto column = [&](Index position) { return words.subspan(position * block.lines, block.lines); };
  std::vector<Node> nodes(block.lines, 0);
  if (section.length > 1) nodes.assign(column(0).begin(), column(0).end());
  for (int position = 1; position + 1 < section.length; ++position)
    section.shorter[position].find_all(nodes, column(position));

  for (Index row = 0; row < block.lines; ++row) {
    NgramEntry& entry = block.entries[row];
    entry.word = column(section.length - 1)[row];
    if (entry.word == no_word) continue;
    entry.context = nodes[row];
    if (entry.context != no_node) continue;
    block.detached.push_back({{}, {entry.probability, entry.backoff, block.first_line + row}});
    for (int position = 0; position < section.length; ++position)
      block.detached.back().first.push_back(column(position)[row]);
  }
}

// `text` is whole lines, each with an LF. It is modified.
void parse_block(const ArpaSection& section, std::string& text, ArpaBlock& block) {
  text.append(word_padding, '\n');
  FieldCursor cursor(section, text, block.first_line);
  const auto replace_by_zero = [&](float& value, Index& first_bad_line) {
    value = 0;
    if (first_bad_line == 0) first_bad_line = cursor.line();
  };
  block.entries.resize(block.lines);
  std::vector<Id> words(section.length * block.lines, no_word);
  for (Index row = 0; row < block.lines; ++row, cursor.next_line()) {
    if (!cursor.has_field()) continue;
    ++block.count;
    NgramEntry& entry = block.entries[row];
    entry.probability = cursor.take_number();
    for (Index position = 0; position < section.length; ++position)
      words[position * block.lines + row] = cursor.take_word();
    if (cursor.has_field()) entry.backoff = cursor.take_number();
    if (entry.probability > 0) replace_by_zero(entry.probability, block.positive_line);
    if (section.is_last && entry.backoff != 0) replace_by_zero(entry.backoff, block.unused_backoff_line);
  }
  find_contexts(section, words, block);
}

// ---- Reading a file

constexpr std::string_view end_heading = "\\end\\";

bool is_heading(std::string_view line) {
  const auto first = std::find_if_not(line.begin(), line.end(), is_space);
  return first != line.end() && *first == '\\';
}

std::string without_spaces(std::string_view line) {
  std::string packed(line);
  std::erase_if(packed, is_space);
  return packed;
}

bool has_same_values(const auto& first, const auto& second) {
  return first.probability == second.probability && first.backoff == second.backoff;
}

// libmagic knows none of these. IRSTLM's two text forms look like ARPA, but their numbers mean something
// else.
void refuse_other_toolkits(ByteReader& bytes) {
  struct Format {
    std::string_view signature, name, remedy;
    size_t offset = 0;
  };
  constexpr std::string_view
      compile_lm = "convert it with compile-lm --text=yes MODEL lm.arpa",
      unquantized = "give the ARPA file that it was quantised from, as compile-lm --text=yes writes it",
      sphinx = "convert it with sphinx_lm_convert -i MODEL -o lm.arpa -ofmt arpa",
      original = "give the ARPA file that it was built from";
  constexpr Format formats[] = {{"iARPA", "IRSTLM's intermediate format iARPA", compile_lm},
                                {"blmt", "IRSTLM's binary format", compile_lm},
                                {"qARPA", "IRSTLM's quantised format qARPA", unquantized},
                                {"Qblmt", "IRSTLM's quantised binary format", unquantized},
                                {"SRILM_BINARY_NGRAM_", "SRILM's binary format",
                                 "convert it with ngram -unk -order N -lm MODEL -write-lm lm.arpa"},
                                {"Darpa Trigram LM", "Sphinx's DMP format", sphinx, 4},
                                {"Trie Language Model", "Sphinx's binary format", sphinx},
                                {"B<ConstArpaLm>", "Kaldi's ConstArpaLm format", original, 1},
                                {"\xD6\xFD\xB2\x7E", "OpenFst's format",
                                 "convert OpenGrm's with ngramprint --ARPA MODEL lm.arpa, or give the ARPA "
                                 "file that it was built from"}};
  const std::string_view start = bytes.peek(64);
  for (const Format& format : formats) {
    const std::string_view rest =
        format.offset == 0 ? trim(start) : start.substr(std::min(format.offset, start.size()));
    if (rest.starts_with(format.signature))
      throw Error("{}: this model is in {}, which weft does not read; {}", bytes.name(), format.name,
                  format.remedy);
  }
}

class ArpaReader {
 public:
  ArpaReader(ByteReader bytes, Index file_size)
      : in_(std::move(bytes)), progress_("reading", file_size, "bytes") {}

  BackoffModel read() {
    read_counts();
    for (int length = 1; length <= std::ssize(counts_); ++length) {
      expect_heading(fmt::format("\\{}-grams:", length));
      read_section({in_.name(), length, length == std::ssize(counts_), words_, views_of(levels_)});
    }
    expect_heading(end_heading);
    for (std::string_view rest; in_.next(rest);) continue;  // gzip checks its stream at the very end
    insert_detached(std::move(detached_), levels_);
    print_warnings();
    return {words_, std::move(levels_), unknown_types_};
  }

 private:
  struct DeclaredCount {
    Index count, line;
  };

  std::string_view next_line() {
    std::string_view line;
    if (!in_.next(line)) throw in_.error("the file ends before {}; copy or make it again", end_heading);
    return line;
  }

  void read_counts() {
    std::string_view line;
    while ((line = trim(next_line())) != arpa_heading) read_comment(line);
    while (!is_heading(line = trim(next_line()))) {
      if (!line.empty()) counts_.push_back({parse_count(line), in_.line_number()});
    }
    if (counts_.empty())
      throw in_.error("no counts follow {}; add a line 'ngram N=COUNT' for each order", arpa_heading);
    heading_ = line;
  }

  void read_comment(std::string_view line) {
    const std::string packed = without_spaces(line),
                      start = fmt::format("#{}=", BackoffModel::unknown_types_key);
    if (!packed.starts_with(start)) return;
    unknown_types_ = parse_number<Index>(packed.substr(start.size())).value_or(0);
    if (unknown_types_ < 1)
      throw in_.error("expected a count of 1 or more in {}; correct the line, or delete it", quote(line));
  }

  Index parse_count(std::string_view line) const {
    const std::string packed = without_spaces(line);
    const std::string start = fmt::format("ngram{}=", counts_.size() + 1);
    const Index count =
        packed.starts_with(start) ? parse_number<Index>(packed.substr(start.size())).value_or(-1) : -1;
    if (count < 0)
      throw in_.error("expected 'ngram {}=COUNT', not {}; correct the line", counts_.size() + 1, quote(line));
    if (count > max_ngrams || std::ssize(counts_) == max_ngram_order) {
      throw in_.error("a model can have {} orders with {} n-grams each; prune this one", max_ngram_order,
                      show_count(max_ngrams));
    }
    return count;
  }

  void expect_heading(std::string_view expected) const {
    if (heading_ != expected)
      throw in_.error("expected {}, not {}; correct this line or the counts under {}", expected,
                      quote(heading_), arpa_heading);
  }

  void read_section(const ArpaSection& section) {
    read_blocks(section);
    check_count(section.length);
    std::vector<std::span<const NgramEntry>> parts;
    for (const ArpaBlock& block : blocks_) parts.emplace_back(block.entries);
    const std::vector<NgramEntry> added = section.length == 1 ? ensure_unk() : std::vector<NgramEntry>();
    parts.emplace_back(added);

    const Index contexts = levels_.empty() ? 1 : section.shorter.back().size();
    check_memory(counts_[section.length - 1].count * (section.is_last ? 8 : 12) + contexts * 4);
    levels_.push_back(build_level(parts, contexts, !section.is_last));
    if (drop_duplicates(levels_.back().view()))
      levels_.back() = build_level(parts, contexts, !section.is_last);
    for (ArpaBlock& block : blocks_) collect_irregular_lines(block);
    blocks_.clear();
  }

  // The threads take turns to read, and parse at the same time. Unigrams assign the ids, so they use one.
  void read_blocks(const ArpaSection& section) {
    std::mutex mutex;
    bool is_done = false;
    parallel_for(section.length == 1 ? 1 : thread_count(), [&](Index, int) {
      std::string text;
      for (std::unique_lock lock(mutex); !is_done;) {
        ArpaBlock& block = blocks_.emplace_back();
        try {
          is_done = !take_lines(block, text);
          lock.unlock();
          parse_block(section, text, block);
        } catch (...) {
          block.failure = std::current_exception();
        }
        if (!lock) lock.lock();
        is_done = is_done || block.failure;
      }
    });
    for (const ArpaBlock& block : blocks_) {
      if (block.failure) std::rethrow_exception(block.failure);
    }
  }

  // Returns false if a heading ended the block.
  bool take_lines(ArpaBlock& block, std::string& text) {
    constexpr size_t block_size = 1 << 17, blocks_between_checks = 64;
    if (blocks_.size() % blocks_between_checks == 0) check_memory(2 * blocks_between_checks * block_size);
    progress_.update(in_.file_offset());
    block.first_line = in_.line_number() + 1;
    for (text.clear(); text.size() < block_size; ++block.lines) {
      const std::string_view line = next_line();
      if (is_heading(line)) {
        heading_ = trim(line);
        return false;
      }
      text.append(line).push_back('\n');
    }
    return true;
  }

  void check_memory(Index bytes) const {
    require_memory(static_cast<double>(bytes),
                   fmt::format("the {}-grams of {}", levels_.size() + 1, in_.name()),
                   "prune the model, or convert it to .weft with weft-ngram on a larger machine");
  }

  void check_count(int length) const {
    Index found = 0;
    for (const ArpaBlock& block : blocks_) found += block.count;
    const DeclaredCount declared = counts_[length - 1];
    if (found == declared.count) return;
    throw in_.error(
        "{} {}-grams end here, but line {} promises {}; correct that count, or make the file again",
        show_count(found), length, declared.line, show_count(declared.count));
  }

  // Accepts <UNK> for <unk>. Returns a unigram to add if the model has neither.
  std::vector<NgramEntry> ensure_unk() {
    if (words_.find(unknown_word) != no_word) return {};
    if (const Id capitals = words_.find(std::string_view("<UNK>")); capitals != no_word) {
      const WordTable old = std::exchange(words_, {});
      for (Id id = 0; id < old.size(); ++id) words_.insert(id == capitals ? unknown_word : old[id]);
      return {};
    }
    lacks_unknown_ = true;
    return {{.context = 0, .word = words_.insert(unknown_word).first, .probability = -100}};
  }

  // Takes duplicate entries out of the blocks, and tells whether the level had any.
  bool drop_duplicates(const NgramLevel& level) {
    struct FirstSeen {
      NgramEntry* entry = nullptr;
      Index line = 0;
    };
    std::map<std::pair<Node, Id>, FirstSeen> duplicates;
    for (Node context = 0; context + 1 < std::ssize(level.starts); ++context) {
      for (Node node = level.after(context).begin + 1; node < level.after(context).end; ++node) {
        if (level.words[node] == level.words[node - 1]) duplicates.try_emplace({context, level.words[node]});
      }
    }
    if (duplicates.empty()) return false;
    for (ArpaBlock& block : blocks_) {
      for (Index row = 0; row < block.lines; ++row) {
        NgramEntry& entry = block.entries[row];
        const auto found = duplicates.find({entry.context, entry.word});
        if (found == duplicates.end()) continue;
        FirstSeen& first = found->second;
        if (first.entry == nullptr) {
          first = {&entry, block.first_line + row};
          continue;
        }
        // KenLM takes a special token twice, and recipes for wav2vec2 rely on that.
        const std::string_view word = levels_.size() == 1 ? words_[entry.word] : "";
        const bool is_special = word == sentence_start || word == sentence_end || word == unknown_word;
        note_duplicate(first.line, block.first_line + row,
                       is_special || has_same_values(*first.entry, entry));
        if (word == unknown_word) *first.entry = entry;
        entry.context = no_node;
      }
    }
    return true;
  }

  void note_duplicate(Index first_line, Index line, bool is_allowed) {
    if (!is_allowed) {
      throw Error(
          "{}:{}: this {}-gram is already on line {}, with other values; delete one of them and lower the "
          "count",
          in_.name(), line, levels_.size(), first_line);
    }
    if (duplicate_line_ == 0) duplicate_line_ = line;
  }

  void collect_irregular_lines(ArpaBlock& block) {
    if (positive_line_ == 0) positive_line_ = block.positive_line;
    if (unused_backoff_line_ == 0) unused_backoff_line_ = block.unused_backoff_line;
    for (auto& [words, ngram] : block.detached) {
      const auto [first, is_new] = detached_.try_emplace(std::move(words), ngram);
      if (!is_new) note_duplicate(first->second.line, ngram.line, has_same_values(first->second, ngram));
    }
  }

  // Last, so that a file that is refused gets only the one message.
  void print_warnings() const {
    if (lacks_unknown_)
      warn("{}: the model has no <unk>, so unknown words get the log10 probability -100", in_.name());
    if (words_.find(sentence_start) == no_word)
      warn("{}: the model has no <s>, so a sentence starts without a context", in_.name());
    if (words_.find(sentence_end) == no_word)
      warn("{}: the model has no </s>, so the end of a sentence is scored as <unk>", in_.name());
    if (positive_line_ > 0)
      warn("{}:{}: a log10 probability above 0; it and any others count as 0", in_.name(), positive_line_);
    if (duplicate_line_ > 0)
      warn("{}:{}: a repeated entry; as in KenLM, the first counts, or the last of <unk>", in_.name(),
           duplicate_line_);
    if (unused_backoff_line_ > 0)
      warn("{}:{}: a back-off at the highest order; it and any others are ignored", in_.name(),
           unused_backoff_line_);
  }

  LineReader in_;
  Progress progress_;
  std::vector<DeclaredCount> counts_;
  std::string heading_;           // the last that was read
  std::deque<ArpaBlock> blocks_;  // of the section that is being read
  WordTable words_;
  std::vector<NgramArrays> levels_;
  DetachedNgrams detached_;
  bool lacks_unknown_ = false;
  Index positive_line_ = 0, unused_backoff_line_ = 0, duplicate_line_ = 0;
  Index unknown_types_ = 0;
};

}  // namespace

bool is_arpa(ByteReader& bytes) {
  constexpr size_t longest_preamble = size_t{1} << 17;
  for (std::string_view rest = bytes.peek(longest_preamble).substr(0, longest_preamble); !rest.empty();) {
    if (trim(take_line(rest)) == arpa_heading) return true;
  }
  return false;
}

BackoffModel read_arpa(ByteReader bytes, Index file_size) {
  bytes = decode_by_bom(std::move(bytes));
  if (bytes.peek().empty()) throw Error("{}: the file is empty; copy or make the model again", bytes.name());
  refuse_other_toolkits(bytes);
  if (!is_arpa(bytes)) {
    throw Error("{}: this is not a .weft model, nor an ARPA file with a line {}; weft-info tells what it is",
                bytes.name(), arpa_heading);
  }
  return ArpaReader(std::move(bytes), file_size).read();
}

BackoffModel read_backoff_model(const std::string& path) {
  ByteReader bytes = open_input(path);
  return is_safetensors(bytes) ? BackoffModel(ModelFile::map(std::move(bytes), path))
                               : read_arpa(std::move(bytes), check_input(path));
}

}  // namespace weft
