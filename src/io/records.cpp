// The texts of a corpus file, and what its formats share.
#include "io/records.h"

#include "base/unicode.h"
#include "io/record_parser.h"

namespace weft {
namespace {

// Moves past `mark` and the blanks before it, if it comes next.
bool consume(std::string_view& text, char mark) {
  const size_t at = text.find_first_not_of(blank_bytes);
  if (at == std::string_view::npos || text[at] != mark) return false;
  text.remove_prefix(at + 1);
  return true;
}

void refuse_records(ByteReader& bytes, const TextFormat& format) {
  if (!format.field.empty()) return;
  const auto refusal = [&](std::string_view cause) {
    return Error("{}: {} that has the text with {}, or read it as lines with {}", bytes.name(), cause,
                 option_name("text-field"), option_name("text-field", "none"));
  };
  if (is_json(bytes)) throw refusal("this is JSON; name the field");
  const std::string ending = format_ending(bytes.name());
  if (!format.is_keyed && (ending == ".csv" || ending == ".tsv"))
    throw refusal("this name stands for a table; name the column");
}

// A file that was cut inside its first record shows its format on the second line.
bool has_json_objects(ByteReader& bytes, bool skips_broken) {
  std::string_view start = bytes.peek();
  for (size_t seen = 0; seen < start.size() && is_blank(start); start = bytes.peek(seen + 1))
    seen = start.size();
  if (consume(start, '{')) return true;
  take_line(start);
  return (skips_broken && take_line(start).starts_with("{\"")) || is_json(bytes);
}

void replace_with_space(std::string& text, char byte) {
  for (size_t at = 0; (at = text.find(byte, at)) != std::string::npos;) text[at] = ' ';
}

// The texts of the records, each with a line end.
class RecordTexts final : public ByteSource {
 public:
  explicit RecordTexts(RecordReader records) : records_(std::move(records)) {}

  // Goes on to another record only if that does not wait for a pipe.
  size_t read(std::span<char> buffer) override {
    size_t size = 0;
    while (size < buffer.size() && (is_open_ || ((size == 0 || records_.wait(0)) && open_next()))) {
      const size_t count = record_.text.copy(&buffer[size], buffer.size() - size);
      record_.text.remove_prefix(count);
      size += count;
      is_open_ = size == buffer.size();
      if (!is_open_) buffer[size++] = '\n';
    }
    return size;
  }

  bool wait(double seconds) override { return is_open_ || records_.wait(seconds); }
  Index file_offset() const override { return records_.file().file_offset(); }

 private:
  // The limit on a token is applied here, where the file's line is known.
  bool open_next() {
    if (!records_.next(record_)) return false;
    for (std::string_view rest = record_.text; rest.size() > longest_token;) {
      const size_t space = rest.find_last_of(" \t\n\v\f\r", longest_token);
      if (space == std::string_view::npos) throw token_too_long(records_.file().name(), record_.line);
      rest.remove_prefix(space + 1);
    }
    return true;
  }

  RecordReader records_;
  Record record_;
  bool is_open_ = false;  // whether some of record_, or its line end, is still to be read
};

}  // namespace

std::vector<TextFormat> parallel_formats(const std::vector<std::string>& fields, size_t files) {
  std::vector<TextFormat> formats(files, {.is_parallel = files > 1});
  if (fields.size() > 1 && fields.size() != files) {
    throw UsageError(
        "{} is given {} times; give it once, or once for each source and then for their translation",
        option_name("text-field"), fields.size());
  }
  if (std::ranges::count(fields, "") > 0)
    throw UsageError("{} is empty; name a field or column, or none", option_name("text-field"));
  for (size_t i = 0; i < files && !fields.empty(); ++i) formats[i].field = fields[i % fields.size()];
  return formats;
}

bool is_json(ByteReader& bytes) {
  constexpr size_t enough = size_t{1} << 16;
  std::string_view start = bytes.peek();
  const auto is_undecided = [&] {
    const size_t first = start.find_first_not_of(blank_bytes);
    return first != std::string_view::npos && (start[first] == '{' || start[first] == '[') &&
           start.find_first_of("\r\n", first) == std::string_view::npos;
  };
  for (size_t seen = 0; seen < start.size() && start.size() < enough && is_undecided();) {
    seen = start.size();
    start = bytes.peek(seen + 1);
  }
  start = trim(start);
  const size_t line_end = start.find_first_of("\r\n");
  const std::string_view line = trim(start.substr(0, line_end));
  const bool is_cut = line_end == std::string_view::npos && start.size() >= enough / 2;
  if (line.empty() || (!is_cut && std::string_view("{}[],").find(line.back()) == std::string_view::npos))
    return false;
  consume(start, '[');
  if (!consume(start, '{') || !consume(start, '"')) return false;
  start.remove_prefix(std::min(start.find('"'), start.size()));
  return consume(start, '"') && consume(start, ':');
}

void normalize_text(std::string& text, const TextFormat& format) {
  if (text.ends_with('\n')) text.pop_back();
  replace_with_space(text, '\0');
  if (format.is_parallel) replace_with_space(text, '\n');
}

void RecordParser::parse(const RawRecord& record, std::string& text, Names& /*labels*/) {
  text = record.bytes;
  normalize_text(text, {});
}

void RecordParser::annotate(const RawRecord& record, std::span<const FieldValue> values,
                            std::string& out) const {
  out += record.bytes;
  for (const FieldValue& value : values) out.append("\t").append(escape_for_table(cell_of(value)));
}

bool RecordSplitter::next(RawRecord& record, bool waits) {
  do {
    if (!(waits || !ahead_.empty() || file_.wait(0)) || !take_line(record)) return false;
  } while (is_skipped(record.bytes) || !complete(record));
  return true;
}

// A blank line is no sign that a record follows.
bool RecordSplitter::wait(double seconds) {
  for (; !ahead_.empty() || file_.wait(seconds); ahead_.pop_front(), ++line_number_) {
    const std::string* const line = look_ahead(0);
    if (line == nullptr || !is_skipped(*line)) return true;
  }
  return false;
}

bool RecordSplitter::take_line(RawRecord& record) {
  if (ahead_.empty()) {
    if (!file_.next(record.bytes)) return false;
    record.line_end = file_.line_end();
  } else {
    record.bytes = taken_ = std::move(ahead_.front().text);
    record.line_end = ahead_.front().end;
    ahead_.pop_front();
  }
  record.line = ++line_number_;
  return true;
}

const std::string* RecordSplitter::look_ahead(size_t index) {
  for (std::string_view line; ahead_.size() <= index && file_.next(line);)
    ahead_.push_back({std::string(line), file_.line_end()});
  return index < ahead_.size() ? &ahead_[index].text : nullptr;
}

RecordFile open_records(ByteReader bytes, const RecordOptions& options, bool warns) {
  const TextFormat& format = options.format;
  RecordFile file;
  file.has_bom =
      bytes.starts_with("\uFEFF") || bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  bytes = decode_by_bom(std::move(bytes));
  refuse_records(bytes, format);
  const bool has_objects = format.has_records() && has_json_objects(bytes, options.skips_broken);
  file.lines = std::make_unique<LineReader>(std::move(bytes));
  if (!warns) file.lines->omit_warnings();
  if (options.keeps_nuls) file.lines->keep_nuls();
  file.splitter = has_objects            ? split_json(*file.lines, options)
                  : format.has_records() ? split_table(*file.lines, options)
                                         : std::make_unique<RecordSplitter>(*file.lines, options);
  return file;
}

// Parses each record as soon as it is split off.
class RecordReader::Parser {
 public:
  explicit Parser(std::unique_ptr<RecordSplitter> splitter)
      : splitter_(std::move(splitter)), parser_(splitter_->make_parser()) {}

  bool next(Record& record) {
    RawRecord raw;
    if (!splitter_->next(raw)) return false;
    padded_.assign(raw.bytes).append(RecordParser::padding, ' ');
    raw.bytes = {padded_.data(), raw.bytes.size()};
    Names labels;
    parser_->parse(raw, text_, labels);
    record = {text_, raw.bytes, raw.line};
    return true;
  }

  bool wait(double seconds) { return splitter_->wait(seconds); }

 private:
  std::unique_ptr<RecordSplitter> splitter_;
  std::unique_ptr<RecordParser> parser_;
  std::string padded_, text_;
};

RecordReader::RecordReader(const std::string& path, const TextFormat& format)
    : RecordReader(open_text(path), format) {}

RecordReader::RecordReader(ByteReader bytes, const TextFormat& format, bool warns) {
  RecordFile file = open_records(std::move(bytes), {.format = format}, warns);
  file_ = std::move(file.lines);
  if (format.has_records()) parser_ = std::make_unique<Parser>(std::move(file.splitter));
}

RecordReader::RecordReader(RecordReader&&) noexcept = default;
RecordReader::~RecordReader() = default;

bool RecordReader::next(Record& record) {
  if (parser_ ? !parser_->next(record) : !file_->next(record.text)) return false;
  if (!parser_) record = {record.text, record.text, file_->line_number()};
  ++count_;
  return true;
}

bool RecordReader::wait(double seconds) { return parser_ ? parser_->wait(seconds) : file_->wait(seconds); }

TextReader open_corpus(ByteReader bytes, const TextFormat& format, bool warns) {
  if (format.has_records()) {
    std::string name = bytes.name();
    RecordReader records(std::move(bytes), format, warns);
    bytes = {std::move(name), std::make_unique<RecordTexts>(std::move(records))};
  } else {
    bytes = decode_by_bom(std::move(bytes));
    refuse_records(bytes, format);
  }
  TextReader text(std::move(bytes));
  if (format.has_records() || !warns) text.omit_warnings();  // records warn with the file's own lines
  return text;
}

}  // namespace weft
