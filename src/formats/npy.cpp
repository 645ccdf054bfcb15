// NumPy's array files: a signature, a version, the length of a header in Python's syntax, and the values.
#include "formats/npy.h"

#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "base/choices.h"
#include "base/gzip.h"
#include "base/line_reader.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "base/signatures.h"
#include "formats/raw_values.h"
#include "formats/text_row.h"
#include "formats/vector_format.h"
#include "text/tokens.h"

namespace weft {
namespace {

constexpr Index npy_lead = 10;  // bytes before the header, in version 1

// What stands in the header between `before` and the next `end`, or nothing.
std::string_view npy_field(std::string_view header, std::string_view before, char end) {
  const size_t start = header.find(before);
  if (start == std::string_view::npos) return {};
  header.remove_prefix(start + before.size());
  return header.substr(0, header.find(end));
}

// Fills in the plan, and returns the bytes of one value.
size_t read_npy_header(ByteReader& bytes, RowPlan& plan) {
  const auto refusal = [&](std::string_view problem) {
    return Error(
        "{}: this NumPy array {}; save a matrix with numpy.save(FILE, numpy.ascontiguousarray(m, 'f4'))",
        plan.name, problem);
  };
  std::uint16_t length = 0;
  if (bytes.peek(npy_lead).size() >= npy_lead) std::memcpy(&length, bytes.peek().data() + 8, sizeof length);
  const size_t end = npy_lead + length;
  if (bytes.peek(end).size() < end) throw refusal("ends in its header");
  if (bytes.peek()[npy_signature.size()] != 1) throw refusal("is not of version 1");
  const std::string_view header = bytes.peek().substr(npy_lead, length);

  const std::string_view type = npy_field(header, "'descr': '", '\''),
                         shape = npy_field(header, "'shape': (", ')');
  if (type != "<f4" && type != "<f8") throw refusal("has values of the type " + quote(type));
  if (npy_field(header, "'fortran_order': ", ',') != "False") throw refusal("is stored column by column");
  if (const std::vector<std::string> sides = split_list(shape); sides.size() == 2) {
    plan.promised = parse_number<Index>(sides[0]);
    plan.size = parse_number<Index>(sides[1]).value_or(0);
  }
  if (plan.promised.value_or(-1) < 0 || *plan.promised > WordTable::most_words || plan.size < 1 ||
      plan.size > largest_row)
    throw refusal("has the shape " + quote(shape));
  bytes.skip(end);
  return type == "<f4" ? sizeof(float) : sizeof(double);
}

LineReader open_npy_keys(const std::string& name) {
  const auto exists = [](const std::string& file) { return access(file.c_str(), F_OK) == 0; };
  std::string path = npy_keys_path(name);
  if (!exists(path) && name.ends_with(".gz")) {  // gzip leaves the keys under their old name
    const std::string plain = name.substr(0, name.size() - 3);
    const std::string own = std::exchange(path, npy_keys_path(plain));
    if (exists(plain) && exists(path))
      warn("{}: it is read with the keys of {}; if those are right, copy {} to {}", name, plain, path, own);
  }
  if (!exists(path)) {
    throw Error(
        "{}: a NumPy array has no keys; name a file NAME.npy, with a key for each row in NAME.words.txt",
        name);
  }
  return LineReader(path);
}

void copy_npy_row(std::string_view bytes, std::span<float> values) {
  if (bytes.size() == values.size_bytes()) {
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return;
  }
  for (size_t i = 0; i < values.size(); ++i) {
    double value = 0;
    std::memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
    values[i] = static_cast<float>(value);
  }
}

}  // namespace

void write_npy(std::span<const float> values, Index size, OutputFile& out) {
  std::string header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}",
                                   std::ssize(values) / size, size);
  header.resize(round_up(npy_lead + std::ssize(header) + 1, 64) - npy_lead, ' ');
  header.back() = '\n';
  out.print("{}\1{}{}{}{}", npy_signature, '\0', static_cast<char>(header.size()), '\0', header);
  write_raw(values, out);
}

bool is_npy(ByteReader& bytes) { return bytes.starts_with(npy_signature); }

WordVectors read_npy(ByteReader bytes, RowPlan plan) {
  const size_t value_bytes = read_npy_header(bytes, plan), row_bytes = plan.size * value_bytes;
  LineReader keys = open_npy_keys(plan.name);
  const auto wrong_keys = [&](std::string_view amount) {
    return keys.error("there are {} keys than the {} rows of {}; give one line for each row", amount,
                      *plan.promised, plan.name);
  };
  RowCollector rows(plan);
  std::string_view key;
  try {
    while (rows.rows_wanted() > 0 && bytes.peek(row_bytes).size() >= row_bytes) {
      if (!keys.next(key)) throw wrong_keys("fewer");
      const std::span<float> values = rows.make_room(1, bytes.file_offset());
      copy_npy_row(bytes.peek().substr(0, row_bytes), values);
      if (!all_finite(values)) {
        throw rows.damage(
            fmt::format("{}: row {}, {}, has a value that is not a finite 32-bit number; mend it", plan.name,
                        rows.rows_read() + 1, quote(key)));
      }
      rows.accept(without_outer_spaces(key));
      bytes.skip(row_bytes);
    }
    if (rows.rows_wanted() == 0 && !rows.is_at_limit()) {
      bytes.peek();  // makes gzip check its sum
      while (keys.next(key)) {
        if (!trim(key).empty()) throw wrong_keys("more");
      }
    }
  } catch (const DamagedGzip& damaged) {
    throw rows.damage(damaged.what());
  }
  return rows.finish();
}

}  // namespace weft
