// Tells the format of a vector file from its first two lines, and hands it to the reader of that format.
#include "formats/read_vectors.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/byte_order_mark.h"
#include "base/input_file.h"
#include "base/line_reader.h"
#include "base/numbers.h"
#include "formats/fasttext.h"
#include "formats/model_vectors.h"
#include "formats/npy.h"
#include "formats/raw_values.h"
#include "formats/read_rows.h"
#include "formats/text_row.h"
#include "text/tokens.h"

namespace weft {
namespace {

struct PeekedLine {
  std::string text;
  size_t end;
  Index number;
};

// The first line from an offset on that is not blank. No text has a NUL, so the search stops there too.
// After a line that ends in LF, a CR may be part of a key.
PeekedLine peek_line(ByteReader& bytes, size_t from) {
  const std::string_view before = peek_undamaged(bytes, from + 2).substr(from);
  const bool cr_ends_line = from == 0 || !(before.starts_with('\n') || before.starts_with("\r\n"));
  size_t start = from, end = from;
  for (bool is_blank = true; end < LineReader::longest_line; ++end) {
    const std::string_view seen = peek_undamaged(bytes, end + 1);
    if (end == seen.size() || seen[end] == '\0') break;
    if (seen[end] == '\n' || (seen[end] == '\r' && cr_ends_line)) {
      if (!is_blank) break;
      start = end + 1;
    }
    is_blank = is_blank && is_space(seen[end]);
  }
  const std::string_view seen = bytes.peek(0);
  std::string_view line = seen.substr(start, end - start);
  if (line.ends_with('\r')) line.remove_suffix(1);
  return {std::string(line), end, 1 + std::count(seen.begin(), seen.begin() + start, '\n')};
}

// "<html>" could be a key, but then values would follow.
bool is_web_page(std::string_view line) {
  line = trim(line);
  const auto begins = [&](std::string_view tag) { return line.starts_with(tag); };
  constexpr std::array tags = {"<!DOCTYPE", "<!doctype", "<html", "<HTML", "<?xml"};
  return std::any_of(tags.begin(), tags.end(), begins) && count_values(line) == 0;
}

void refuse_lookalikes(ByteReader& bytes, std::string_view first_line) {
  const auto refuse = [&](std::string_view what, std::string_view cure) {
    throw Error("{}: this seems to be {}; {}", bytes.name(), what, cure);
  };
  if (bytes.starts_with("\x80") && count_values(first_line) == 0)
    refuse("a Python pickle, such as a gensim model", "export it with save_word2vec_format");
  if (is_web_page(first_line)) refuse("an HTML or XML page", "download the vector file itself");
  if (first_line.starts_with("version https://git-lfs"))
    refuse("a Git LFS pointer", "fetch the file with: git lfs pull");
}

// Fills in the plan if the line is exactly two unsigned integers.
void read_header(const PeekedLine& line, RowPlan& plan) {
  if (line.text.find_first_not_of("0123456789 \t") != std::string::npos) return;
  const std::vector<std::string_view> fields = split_tokens(line.text);
  if (fields.size() != 2) return;
  plan.promised = parse_number<Index>(fields[0]);
  plan.size = parse_number<Index>(fields[1]).value_or(0);
  if (!plan.promised || *plan.promised > WordTable::most_words || plan.size < 1 || plan.size > largest_row) {
    throw Error("{}:{}: the header {} cannot be right; it must give up to {} rows and a size from 1 to {}",
                plan.name, line.number, quote(line.text), show_count(WordTable::most_words),
                show_count(largest_row));
  }
}

// A damaged text row can have just the length of a binary one, and would then load as nonsense.
// Floats spell a number of three characters by chance less than once in a million.
bool has_spelled_values(std::string_view line) {
  const std::vector<std::string_view> fields = split_tokens(line);
  const auto is_spelled = [](std::string_view field) {
    return field.size() >= 3 && parse_number<double>(field);
  };
  const auto is_control = [](char byte) { return static_cast<unsigned char>(byte) < ' ' && !is_space(byte); };
  return std::any_of(fields.begin() + 1, fields.end(), is_spelled) &&
         std::none_of(line.begin(), line.end(), is_control);
}

VectorFile read_text_or_binary(ByteReader bytes, const RowPlan& plan, const PeekedLine& row) {
  const std::string problem = trim(row.text).empty() ? "" : row_problem(row.text, plan.size);
  const bool ends_in_nul = bytes.peek(0).substr(row.end).starts_with('\0');
  if (problem.empty() && !ends_in_nul) return {read_text_rows(std::move(bytes), plan), VectorFormat::text};
  if (!ends_in_nul && has_spelled_values(row.text)) {
    throw Error(
        "{}:{}: {}; mend the line or the header (the file is not binary either: the line spells numbers)",
        plan.name, row.number, problem);
  }
  try {
    return {read_binary_rows(std::move(bytes), plan), VectorFormat::binary};
  } catch (const Error& as_binary) {
    throw Error("{}; it was read as binary because it is not text: on line {}, {}", as_binary.what(),
                row.number, ends_in_nul ? "there is a NUL byte" : problem);
  }
}

VectorFile read_model(ByteReader bytes, const ReadOptions& options, Index file_size) {
  const ModelFile model = ModelFile::read(std::move(bytes), file_size);
  if (options.format) throw Error("{}: this is a .weft model; leave out --input-format", model.name());
  return {vectors_of(model, options.side, options.limit), std::nullopt};
}

VectorFile read_fasttext_vectors(ByteReader bytes, const RowPlan& plan) {
  FastTextModel model = read_fasttext(std::move(bytes), {.file_size = plan.file_size, .limit = plan.limit});
  compose_rows(model.subwords, model.own);
  return {std::move(model.own), VectorFormat::fasttext, std::move(model.subwords)};
}

// The format that the first bytes name, if they do. Throws if the options do not suit the file.
std::optional<VectorFormat> signed_format(ByteReader& bytes, const ReadOptions& options) {
  if (!options.side.empty()) throw Error("{}: only a .weft model has sides; leave out --side", bytes.name());
  const std::optional<VectorFormat> forced = options.format;
  std::optional<VectorFormat> found;
  if (is_fasttext(bytes)) found = VectorFormat::fasttext;
  if (is_npy(bytes)) found = VectorFormat::npy;
  const bool needs_signature = forced == VectorFormat::fasttext || forced == VectorFormat::npy;
  if (forced && forced != found && (found || needs_signature)) {
    throw Error("{}: this file does not have the format {}; leave out --input-format", bytes.name(),
                vector_format_name(*forced));
  }
  return found;
}

}  // namespace

VectorFile read_vectors(const std::string& path, const ReadOptions& options) {
  return read_vectors(open_input(path), options, check_input(path));
}

VectorFile read_vectors(ByteReader bytes, const ReadOptions& options, Index file_size) {
  if (!is_fasttext(bytes) && is_safetensors(bytes)) return read_model(std::move(bytes), options, file_size);
  RowPlan plan{
      .name = bytes.name(), .file_size = file_size, .limit = options.limit, .promised = std::nullopt};
  if (const std::optional<VectorFormat> format = signed_format(bytes, options)) {
    if (format == VectorFormat::fasttext) return read_fasttext_vectors(std::move(bytes), plan);
    return {read_npy(std::move(bytes), plan), format};
  }

  bytes = obey_byte_order_mark(std::move(bytes));
  const PeekedLine first = peek_line(bytes, 0);
  if (options.format != VectorFormat::glove) read_header(first, plan);
  if (!plan.promised) refuse_lookalikes(bytes, first.text);

  if (plan.promised && !options.format) {
    const PeekedLine row = peek_line(bytes, first.end);
    return read_text_or_binary(std::move(bytes), plan, row);
  }
  const VectorFormat format = options.format.value_or(VectorFormat::glove);
  if (format != VectorFormat::glove && !plan.promised) {
    throw Error("{}:{}: {} is not a header 'ROWS SIZE'; a file without one has the format glove", plan.name,
                first.number, quote(first.text));
  }
  const auto read_rows = format == VectorFormat::binary ? read_binary_rows : read_text_rows;
  return {read_rows(std::move(bytes), plan), format};
}

FastTextModel read_whole_model(ByteReader bytes, const ReadOptions& options, Index file_size) {
  signed_format(bytes, options);
  const std::string name = bytes.name();
  FastTextModel model =
      read_fasttext(std::move(bytes), {.file_size = file_size, .limit = options.limit, .with_output = true});
  if (model.training.supervised)
    warn("{}: this is a classifier; its vectors are kept, but not its labels", name);
  return model;
}

}  // namespace weft
