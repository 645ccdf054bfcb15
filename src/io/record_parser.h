// The formats of a corpus file: plain lines, JSON Lines, and CSV or TSV. A splitter cuts the file into
// records, in order. A parser takes the fields of one, or adds a field, and can do so on another thread.
#pragma once

#include <deque>
#include <span>
#include <variant>

#include "base/strings.h"
#include "io/records.h"

namespace weft {

// What is wrong with one record, and leaves the next readable.
class BrokenRecord : public Error {
 public:
  using Error::Error;
};

// A new field. With parts, it is an object in JSON, and the columns NAME.PART in a table.
struct Annotation {
  std::string name{};
  Names parts{};
};

// Real numbers get six decimals. In a table, a list is one cell of JSON.
using FieldValue =
    std::variant<double, Index, std::string_view, std::vector<double>, std::vector<std::string_view>>;

struct RecordOptions {
  TextFormat format{};
  std::string label_field{};  // none if it is empty
  Annotation annotation{};    // none if its name is empty
  bool skips_broken = false;
  bool keeps_nuls = false;  // in a record's bytes; its text never has one
};

struct TableCell {
  size_t begin = 0, end = 0;  // in its row, inside any quotes
  bool is_quoted = false;
};

struct RawRecord {
  std::string_view bytes, line_end;  // as the file spells them
  Index line = 0;                    // where it begins

  // Of a table's row. Blank cells beyond the header's width are after `end_of_cells`.
  TableCell text{}, label{};
  size_t end_of_cells = 0, missing_cells = 0;
};

// Of plain lines, and the base of the other formats.
class RecordParser {
 public:
  static constexpr size_t padding = 64;  // so many readable bytes must follow a record

  virtual ~RecordParser() = default;

  // Sets the text, as Record has it, and the labels. May throw BrokenRecord.
  virtual void parse(const RawRecord& record, std::string& text, Names& labels);

  // Appends a record that has been parsed, with a value for the annotation or each of its parts, but no line
  // end.
  virtual void annotate(const RawRecord& record, std::span<const FieldValue> values, std::string& out) const;
};

// Of plain lines, and the base of the other formats.
class RecordSplitter {
 public:
  RecordSplitter(LineReader& file, RecordOptions options) : file_(file), options_(std::move(options)) {}
  virtual ~RecordSplitter() = default;

  // Returns false at the end of the file, and without `waits` also where no more input has come. The views
  // are valid until the next call. After a BrokenRecord, it goes on with the next.
  bool next(RawRecord& record, bool waits = true);

  // Reads on until the next record has begun, or the end. Returns false once no input has come for `seconds`.
  bool wait(double seconds);

  virtual std::unique_ptr<RecordParser> make_parser() const { return std::make_unique<RecordParser>(); }

  // Of the names that a file of such records can have; empty for any.
  virtual std::string_view endings() const { return ""; }

  // Of a table, with the annotation's columns and a line end.
  virtual std::string header() const { return ""; }

 protected:
  struct Line {
    std::string text;
    std::string_view end;
  };

  // Whether a line between records is to be skipped.
  virtual bool is_skipped(std::string_view /*line*/) const { return false; }

  // Adds any further lines to a record that has its first. Returns false if it proves to be a repeated
  // header.
  virtual bool complete(RawRecord& /*record*/) { return true; }

  bool take_line(RawRecord& record);

  // A line that is still to be taken, or null beyond the end.
  const std::string* look_ahead(size_t index);

  LineReader& file_;
  const RecordOptions options_;
  std::deque<Line> ahead_;
  Index line_number_ = 0;  // of the line taken last

 private:
  std::string taken_;  // from ahead_
};

struct RecordFile {
  std::unique_ptr<LineReader> lines;
  std::unique_ptr<RecordSplitter> splitter;
  bool has_bom = false;
};

// Detects the format. `warns` is false for a file that has been read before.
RecordFile open_records(ByteReader bytes, const RecordOptions& options, bool warns = true);

// The rest is what the formats share.

std::unique_ptr<RecordSplitter> split_json(LineReader& file, const RecordOptions& options);
std::unique_ptr<RecordSplitter> split_table(LineReader& file, const RecordOptions& options);

void append_json(const FieldValue& value, std::string& out);

// A text that a spreadsheet would take for a formula gets an apostrophe before it.
std::string cell_of(const FieldValue& value);

// Gives a field's text the form that Record describes.
void normalize_text(std::string& text, const TextFormat& format);

constexpr std::string_view blank_bytes(" \t\r\n\0", 5);
inline bool is_blank(std::string_view text) {
  return text.find_first_not_of(blank_bytes) == std::string_view::npos;
}

// Files that were joined by cat keep their byte-order marks.
inline std::string_view without_bom(std::string_view line) {
  return line.substr(line.starts_with("\uFEFF") ? 3 : 0);
}

}  // namespace weft
