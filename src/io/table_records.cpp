// Records as the rows of CSV or TSV.
#include <unicode/unistr.h>

#include <tuple>

#include "io/record_parser.h"

namespace weft {
namespace {

constexpr char no_separator = '\n';  // of a table with one column

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return icu::UnicodeString::fromUTF8(a).caseCompare(icu::UnicodeString::fromUTF8(b), 0) == 0;
}

// With doubled quotes undone, and LF for each line end.
std::string text_of_cell(std::string_view row, const TableCell& cell) {
  const std::string_view bytes = row.substr(cell.begin, cell.end - cell.begin);
  std::string text(bytes);
  if (!cell.is_quoted) return text;
  size_t size = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] == '"' || (bytes[at] == '\r' && bytes.substr(at).starts_with("\r\n"))) ++at;
    text[size++] = bytes[at] == '\r' ? '\n' : bytes[at];
  }
  text.resize(size);
  return text;
}

// Of a string as JSON or Python spells it. Empty if an escape is malformed.
std::string without_escapes(std::string_view spelt) {
  std::string text;
  if (spelt.find('\\') == std::string_view::npos) return text.assign(spelt);
  return icu::UnicodeString::fromUTF8(spelt).unescape().toUTF8String(text);
}

// A cell is one label, unless it is a list of strings or numbers as JSON, Python or NumPy prints it, or a
// tuple or set of strings.
Names labels_in_cell(std::string_view cell) {
  cell = trim(cell);
  Names one(cell.empty() ? 0 : 1, std::string(cell)), labels;
  const auto is_within = [&](char opening, char closing) {
    return cell.starts_with(opening) && cell.ends_with(closing);
  };
  const bool is_list = is_within('[', ']');
  if (!is_list && !is_within('(', ')') && !is_within('{', '}')) return one;
  for (size_t at = 1; (at = cell.find_first_not_of(", \n", at)) < cell.size() - 1;) {
    std::string label;
    if (const char mark = cell[at]; mark == '"' || mark == '\'') {
      const size_t begin = ++at;
      while (at < cell.size() - 1 && cell[at] != mark) at += cell[at] == '\\' ? 2 : 1;
      if (at >= cell.size() - 1) return one;
      label = without_escapes(cell.substr(begin, at - begin));
      if (label.empty() && at > begin) return one;
      ++at;
    } else {
      label = cell.substr(at, cell.find_first_of(", \n]", at) - at);
      if (!is_list || !parse_number<double>(label)) return one;
      at += label.size();
    }
    if (!trim(label).empty()) labels.emplace_back(trim(label));
  }
  return labels;
}

// Quotes what any reader might split, since a spreadsheet may guess another separator.
void append_cell(std::string_view text, std::string& out) {
  const std::string_view mark = text.find_first_of("\t,;|\"\r\n") == std::string_view::npos ? "" : "\"";
  out += mark;
  for (const char byte : text) out.append(byte == '"' ? 2 : 1, byte);
  out += mark;
}

class TableParser final : public RecordParser {
 public:
  TableParser(RecordOptions options, char separator, std::string_view file)
      : options_(std::move(options)),
        has_one_column_(separator == no_separator),
        separator_(!has_one_column_                ? separator
                   : format_ending(file) == ".tsv" ? '\t'
                                                   : ',') {}

  void parse(const RawRecord& record, std::string& text, Names& labels) override {
    text = text_of_cell(record.bytes, record.text);
    normalize_text(text, options_.format);
    if (!options_.label_field.empty()) labels = labels_in_cell(text_of_cell(record.bytes, record.label));
  }

  // An only column may hold the separator without quotes, which it needs beside another.
  void annotate(const RawRecord& record, std::span<const FieldValue> values,
                std::string& out) const override {
    const std::string_view cells = record.bytes.substr(0, record.end_of_cells);
    if (has_one_column_ && !record.text.is_quoted && cells.find(separator_) != std::string_view::npos) {
      append_cell(cells, out);
    } else {
      out += cells;
    }
    out.append(record.missing_cells, separator_);
    for (const FieldValue& value : values) append_cell(cell_of(value), out += separator_);
    out += record.bytes.substr(cells.size());
  }

 private:
  const RecordOptions options_;
  const bool has_one_column_;
  const char separator_;
};

// CSV as RFC 4180 has it, with the separator that the header shows.
class TableSplitter final : public RecordSplitter {
 public:
  TableSplitter(LineReader& file, const RecordOptions& options) : RecordSplitter(file, options) {
    find_header();
  }

  std::unique_ptr<RecordParser> make_parser() const override {
    return std::make_unique<TableParser>(options_, separator_, file_.name());
  }

  std::string_view endings() const override { return separator_ == '\t' ? ".tsv .csv" : ".csv .tsv"; }
  std::string header() const override { return header_for_output_; }

 private:
  void begin_row(const RawRecord& record) {
    row_ = record.bytes;
    first_size_ = row_.size();
    first_line_ = record.line;
    line_end_ = record.line_end;
  }

  // The header is the first row that names the column. Titles may stand above it.
  void find_header() {
    constexpr size_t most_rows = 30;
    std::string first_row;
    Index first_row_line = 0;
    RawRecord record;
    for (size_t rows = 0; rows < most_rows && take_line(record);) {
      if (record.bytes.find_first_not_of(std::string_view(" \t,;\0", 5)) == std::string_view::npos) continue;
      begin_row(record);
      if (rows++ == 0) std::tie(first_row, first_row_line) = std::pair(row_, first_line_);
      for (const char separator : {'\t', ',', ';', '|'}) consider_header(separator, rows == 1);
      if (columns_ > 0) return accept_header();
    }
    if (first_row.empty()) return;
    first_line_ = first_row_line;
    throw error("there is no JSON object here, nor a header with a column {}; the first row is {}",
                quote(options_.format.field), quote(first_row));
  }

  Names split_names(char separator) {
    if (!split_row(separator, true)) split_row(separator, false);
    Names names;
    for (const TableCell& cell : cells_) names.emplace_back(trim(text_of_cell(row_, cell)));
    return names;
  }

  std::optional<size_t> find_column(const Names& names, const std::string& field) const {
    const bool has_exact = std::ranges::count(names, field) > 0;
    const auto matches = [&](const std::string& name) {
      return has_exact ? name == field : equal_but_for_case(name, field);
    };
    const auto found = std::ranges::find_if(names, matches);
    if (found == names.end()) return std::nullopt;
    if (std::ranges::count_if(names, matches) > 1)
      throw error("two columns are named {}; rename one", quote(field));
    return found - names.begin();
  }

  void consider_header(char separator, bool is_first_row) {
    const Names names = split_names(separator);
    if (names.size() <= columns_) return;
    if (!is_first_row && parse_number<Index>(names[0])) return;  // a numbered row of data
    const std::optional<size_t> column = find_column(names, options_.format.field);
    if (!column) return;
    separator_ = separator;
    columns_ = names.size();
    text_column_ = label_column_ = *column;
  }

  void accept_header() {
    if (columns_ == 1) separator_ = no_separator;
    const Names names = split_names(separator_);
    accept_row();
    header_ = row_;
    has_bare_quotes_ = false;
    if (!options_.label_field.empty()) {
      const std::optional<size_t> column = find_column(names, options_.label_field);
      if (!column)
        throw error("the header has no column {}; it is {}", quote(options_.label_field), quote(row_));
      label_column_ = *column;
    }

    const Annotation& added = options_.annotation;
    Names new_names;
    if (!added.name.empty()) {
      for (const std::string& part : added.parts) new_names.push_back(added.name + '.' + part);
      if (added.parts.empty()) new_names.push_back(added.name);
    }
    std::vector<FieldValue> values;
    for (const std::string& name : new_names) {
      if (std::ranges::count(names, name) > 0)
        throw error("there is a column {} already; give {} another name", quote(name),
                    option_name("annotate"));
      values.emplace_back(std::string_view(name));
    }
    if (values.empty()) header_for_output_ = row_;
    if (!values.empty()) make_parser()->annotate(row_as_record(), values, header_for_output_);
    header_for_output_ += line_end_.empty() ? "\n" : line_end_;
  }

  // With one column, an empty row is an empty text, and parallel files must keep it to stay in step.
  bool is_skipped(std::string_view line) const override {
    line = without_bom(line);
    if (columns_ == 1) return !options_.format.is_parallel && is_blank(line);
    const auto is_filler = [&](char byte) {
      return byte == separator_ || byte == ' ' || byte == '\t' || byte == '\0';
    };
    return std::ranges::all_of(line, is_filler) || line == header_;
  }

  // Many TSV files quote nothing. So if a row lacks the header's width with quotes, it is read without them.
  bool complete(RawRecord& record) override {
    begin_row(record);
    bool is_closed = split_row(separator_, true), is_ambiguous = false;
    if (separator_ == '\t' && !(is_closed && has_header_width())) {
      const size_t quoted_width = cells_.size();
      split_row(separator_, false);
      is_ambiguous = !has_header_width() && cells_.size() != quoted_width;
      has_bare_quotes_ |= has_header_width();
      is_closed = has_header_width() || split_row(separator_, true);
    }
    if (!is_closed)
      throw error<BrokenRecord>(
          "a quote opens a cell and none closes it; write a quote within a quoted cell twice");
    accept_row();
    if (cells_.size() > columns_ && !has_header_width()) {
      throw error<BrokenRecord>(
          "the row has more cells than the header's {}; put a cell that holds {} in double quotes", columns_,
          separator_ == '\t' ? "a tab" : quote({&separator_, 1}));
    }
    if (cells_.size() <= std::max(text_column_, label_column_)) {
      throw error<BrokenRecord>(
          "the row ends before the column {}; mend it, and put a cell of several lines in double quotes",
          quote(cells_.size() <= text_column_ ? options_.format.field : options_.label_field));
    }
    if (is_ambiguous)
      throw error<BrokenRecord>("with its quotes or without, the row lacks the header's {} cells; mend it",
                                columns_);
    record = row_as_record();
    return columns_ == 1 || without_bom(row_) != header_;
  }

  RawRecord row_as_record() const {
    const size_t width = std::min(cells_.size(), columns_);
    return {.bytes = row_,
            .line_end = line_end_,
            .line = first_line_,
            .text = cells_[text_column_],
            .label = cells_[label_column_],
            .end_of_cells = std::min(row_.find(separator_, cells_[width - 1].end), row_.size()),
            .missing_cells = columns_ - width};
  }

  // Further cells that are blank do not count.
  bool has_header_width() const {
    const auto is_empty = [&](const TableCell& cell) {
      return row_.find_first_not_of(blank_bytes, cell.begin) >= cell.end;
    };
    return cells_.size() >= columns_ &&
           std::all_of(cells_.data() + columns_, cells_.data() + cells_.size(), is_empty);
  }

  // Fills cells_, and may add lines to row_, which only accept_row() consumes. False if a quote is not
  // closed. Quotes that do not enclose a whole cell are part of its text.
  bool split_row(char separator, bool obeys_quotes) {
    row_.resize(first_size_);
    added_lines_ = 0;
    cells_.clear();
    for (size_t at = row_.size() - without_bom(row_).size(), end = 0; at <= row_.size(); at = end + 1) {
      const size_t opening = row_.find_first_not_of(' ', at), lines_before = added_lines_;
      if (obeys_quotes && opening != std::string::npos && row_[opening] == '"') {
        const size_t closing = find_closing_quote(opening);
        if (closing == std::string::npos) return false;
        end = std::min(row_.find_first_not_of(' ', closing + 1), row_.size());
        if (end == row_.size() || row_[end] == separator) {
          cells_.push_back({opening + 1, closing, true});
          continue;
        }
        if (added_lines_ > lines_before) return false;
        has_bare_quotes_ = true;
      }
      end = std::min(row_.find(separator, at), row_.size());
      cells_.push_back({at, end});
    }
    return true;
  }

  void accept_row() {
    if (added_lines_ > 0) line_end_ = ahead_[added_lines_ - 1].end;
    for (; added_lines_ > 0; --added_lines_, ++line_number_) ahead_.pop_front();
  }

  // Adds lines to row_ until it has one. Returns npos if none comes.
  size_t find_closing_quote(size_t opening) {
    for (size_t at = opening + 1;;) {
      at = row_.find('"', at);
      if (at != std::string::npos) {
        if (at + 1 == row_.size() || row_[at + 1] != '"') return at;
        at += 2;
        continue;
      }
      if (is_unquoted_row() || row_.size() > LineReader::longest_line || look_ahead(added_lines_) == nullptr)
        return at;
      at = row_.size();
      row_ += added_lines_ == 0 ? line_end_ : ahead_[added_lines_ - 1].end;
      row_ += ahead_[added_lines_++].text;
    }
  }

  // Once a TSV file has shown that it quotes nothing, two whole rows are not joined by a stray pair of
  // quotes.
  bool is_unquoted_row() {
    const auto is_whole = [&](std::string_view line) {
      return std::ranges::count(line, '\t') + size_t{1} >= columns_;
    };
    if (!has_bare_quotes_ || separator_ != '\t' || added_lines_ > 0 || !is_whole(row_)) return false;
    const std::string* next = look_ahead(0);
    for (size_t i = 1; next != nullptr && next->empty(); ++i) next = look_ahead(i);
    return next == nullptr || is_whole(*next);
  }

  template <class Kind = Error, class... Args>
  Kind error(fmt::format_string<Args...> message, Args&&... args) const {
    return Kind("{}:{}: {}", file_.name(), first_line_, fmt::format(message, std::forward<Args>(args)...));
  }

  std::string header_, header_for_output_;
  char separator_ = ',';
  size_t columns_ = 0, text_column_ = 0, label_column_ = 0;
  bool has_bare_quotes_ = false;

  // The row that is being split.
  std::string row_;
  std::string_view line_end_;
  std::vector<TableCell> cells_;
  Index first_line_ = 1;
  size_t first_size_ = 0, added_lines_ = 0;  // its first line's bytes, and its further lines
};

}  // namespace

std::unique_ptr<RecordSplitter> split_table(LineReader& file, const RecordOptions& options) {
  return std::make_unique<TableSplitter>(file, options);
}

std::string cell_of(const FieldValue& value) {
  if (const auto* const text = std::get_if<std::string_view>(&value)) {
    const bool is_formula = trim(*text).find_first_of("=+-@") == 0 && !parse_number<double>(*text);
    return std::string(is_formula ? "'" : "").append(*text);
  }
  std::string cell;
  append_json(value, cell);
  return cell == "null" ? "" : cell;
}

}  // namespace weft
