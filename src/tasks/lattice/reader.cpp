// Opens files of lattices, and does for the parsers what no format differs in.
#include "tasks/lattice/reader.h"

#include <array>
#include <filesystem>

#include "base/machine.h"
#include "base/threads.h"
#include "io/compression.h"

namespace weft {
namespace {

// !NULL, !SENT_END, <s>, <sil>, [noise], ++BREATH++ and the like.
bool is_spelled_as_filler(std::string_view word) {
  if (word.size() < 3) return word.empty();
  switch (word.front()) {
    case '!': return word[1] >= 'A' && word[1] <= 'Z';
    case '<': return word.back() == '>' && word != unknown_word && word != "<UNK>";
    case '[': return word.back() == ']';
    case '+': return word.starts_with("++") && word.ends_with("++");
    default: return word == "*EPS*";
  }
}

// "read(2)" is the second pronunciation of "read".
std::string_view without_variant(std::string_view word) {
  if (word.size() < 4 || word.back() != ')') return word;
  const size_t open = word.find_last_not_of("0123456789", word.size() - 2);
  return open != word.npos && open > 0 && open + 2 < word.size() && word[open] == '(' ? word.substr(0, open)
                                                                                      : word;
}

// Whether the path stands for an open stream, as those of a shell's <(...) do.
bool is_nameless(const std::filesystem::path& path) {
  return path == "-" || path == "/dev/stdin" || path.parent_path() == "/dev/fd" ||
         path.parent_path() == "/proc/self/fd";
}

std::string id_of_file(const std::string& path) {
  std::string name(without_compression(std::filesystem::path(path).filename().native()));
  constexpr std::array endings = {".slf", ".lat", ".htk", ".lattice", ".txt"};
  while (std::ranges::count(endings, format_ending(name)) > 0 && name.rfind('.') > 0)
    name.resize(name.rfind('.'));
  return as_one_token(name);
}

ByteReader open_lattices(const std::string& path) {
  constexpr std::string_view fst_signature = "\xD6\xFD\xB2\x7E";
  ByteReader bytes = open_text(path);
  if (bytes.peek().substr(0, 256).find(fst_signature) != std::string_view::npos)
    throw Error("{}: these lattices are binary; convert them with Kaldi's lattice-copy ark:IN ark,t:OUT",
                bytes.name());
  return bytes;
}

}  // namespace

std::string as_one_token(std::string_view text) {
  std::string token(text);
  std::ranges::replace_if(token, is_space, '_');
  return token;
}

LatticeSymbols::LatticeSymbols(const LatticeInputs& inputs, bool keep_texts)
    : frame_shift(inputs.frame_shift), keeps_texts(keep_texts) {
  for (const std::string& filler : inputs.fillers) fillers.insert(filler);
  if (inputs.words.empty()) return;
  LineReader in(inputs.words);
  words_file = in.name();
  for (std::string_view line; in.next(line);) {
    const std::vector<std::string_view> fields = split_tokens(line);
    if (fields.empty()) continue;
    if (fields.size() != 2 || !parse_number<Index>(fields[1]))
      throw in.error("{} is not a word and its number; give Kaldi's words.txt", quote(line));
    if (!labels.insert(fields[1]).second)
      throw in.error("an earlier word has the number {} too; give each its own", fields[1]);
    words.emplace_back(fields[0]);
  }
}

LatticeFile::LatticeFile(const std::string& path, const LatticeSymbols& symbols)
    : symbols_(symbols), path_(path), in_(open_lattices(path)) {
  for (next_line(); has_line_ && line_.empty(); next_line()) ++blank_lines_;
  if (!has_more()) throw in_.error("there is no lattice; check that the file is whole");
  if (!has_line_ || line_.starts_with('(')) return;
  format_ =
      line_.starts_with('#') || line_.find('=') != line_.npos ? LatticeFormat::slf : LatticeFormat::kaldi;
  blank_lines_ = 0;
}

Lattice LatticeFile::read() {
  Lattice lattice;
  lattice.file = in_.name();
  lattice.line = in_.line_number();
  lattice.format = format_;
  nodes_.clear();
  ++lattices_;
  if (format_ == LatticeFormat::kaldi) read_kaldi(lattice);
  if (format_ == LatticeFormat::plf) read_plf(lattice);
  if (format_ == LatticeFormat::slf) {
    read_slf(lattice);
    const bool is_alone = lattices_ == 1 && !has_more();
    const bool is_pipe = is_nameless(path_);
    if (is_alone && !is_pipe) lattice.id = id_of_file(path_);
    if (lattice.id.empty())
      lattice.id = fmt::format("{}.{}", is_pipe ? "stdin" : id_of_file(path_), lattices_);
  }
  lattice.sort_nodes();
  return lattice;
}

void LatticeFile::next_line() {
  // A line of SLF or Kaldi text that is cut short can still parse, with other scores. One of PLF cannot.
  if (!line_.empty() && format_ != LatticeFormat::plf && in_.line_end().empty())
    throw in_.error("the last line has no line end, so the file may be cut; if it is whole, add one");
  has_line_ = in_.next(line_);
  line_ = has_line_ ? trim(line_) : std::string_view();
}

Id LatticeFile::add_word(Lattice& lattice, std::string_view word) const {
  if (format_ != LatticeFormat::plf) word = without_variant(word);
  if (is_spelled_as_filler(word) || symbols_.fillers.find(word) != no_word) return no_word;
  if (std::ranges::any_of(word, is_space)) return lattice.words.insert(as_one_token(word)).first;
  return lattice.words.insert(word).first;
}

Id LatticeFile::add_text(Lattice& lattice, std::string_view text) const {
  if (!symbols_.keeps_texts || text.empty()) return 0;
  lattice.texts.emplace_back(text);
  return static_cast<Id>(lattice.texts.size()) - 1;
}

void LatticeFile::add_arc(Lattice& lattice, LatticeArc arc) const {
  constexpr size_t arcs_per_check = 1 << 18, bytes_per_arc = 2 * sizeof(LatticeArc);
  arc.line = std::max<Index>(in_.line_number(), 1);
  lattice.arcs.push_back(arc);
  if (lattice.arcs.size() % arcs_per_check != 0) return;
  // The vector may double, and sorting copies it.
  require_memory(static_cast<double>(lattice.arcs.size() * bytes_per_arc),
                 fmt::format("the lattice of {} beyond line {}", in_.name(), arc.line),
                 "decode with a narrower lattice beam");
}

double LatticeFile::number(std::string_view text) const {
  constexpr double largest = 1e30;  // so that no weighted sum overflows
  const std::optional<double> value = parse_number<double>(text);
  if (value && std::abs(*value) <= largest) return *value;
  throw in_.error("{} is not a number that a lattice can have; check that the file is whole", quote(text));
}

Index LatticeFile::whole_number(std::string_view text) const {
  if (const Index value = parse_number<Index>(text).value_or(-1); value >= 0) return value;
  throw in_.error("{} should be a whole number, if this is a lattice in {} format; check the file",
                  quote(text), name_of(format_));
}

Id LatticeFile::node(std::string_view text) {
  const Index value = whole_number(text);
  return Lattice::sink + 1 + nodes_.insert(key_bytes(&value)).first;
}

LatticeReader::LatticeReader(const LatticeInputs& inputs, bool keep_texts)
    : paths_(inputs.paths), symbols_(inputs, keep_texts) {
  for (const std::string& path : paths_) sizes_.push_back(check_input(path));
}

// Parses the first lattice of each, which for SLF is the whole file.
void LatticeReader::open_files() {
  constexpr size_t most_files = 64;
  constexpr Index most_bytes = Index{1} << 20;
  const size_t first = next_path_;
  for (Index bytes = 0;
       next_path_ < paths_.size() && next_path_ - first < most_files && bytes < most_bytes;) {
    const Index size = sizes_[next_path_++];
    bytes += size > 0 ? size : most_bytes;
  }
  opened_.resize(next_path_ - first);
  parallel_for(std::ssize(opened_), [&](Index i, int) {
    auto file = std::make_unique<LatticeFile>(paths_[first + i], symbols_);
    opened_[i].first = file->read();
    if (file->has_more()) opened_[i].rest = std::move(file);
  });
}

std::vector<Lattice> LatticeReader::next_batch() {
  constexpr size_t enough_arcs = 1 << 14;  // for a network, thousands of queries at each depth
  std::vector<Lattice> batch;
  for (size_t arcs = 0; arcs < enough_arcs; arcs += batch.back().arcs.size()) {
    if (opened_.empty()) open_files();
    if (opened_.empty()) break;
    Opened& file = opened_.front();
    Lattice& lattice = batch.emplace_back(file.first ? std::move(*file.first) : file.rest->read());
    file.first.reset();
    lattice.input = next_path_ - opened_.size();
    if (lattice.format == LatticeFormat::plf) lattice.id = std::to_string(plf_lines_++);
    if (!file.rest || !file.rest->has_more()) opened_.pop_front();
  }
  return batch;
}

}  // namespace weft
