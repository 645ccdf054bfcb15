// JSON documents, on simdjson. Its DOM parser would refuse the 31-digit integers that Python writes.
#include "io/json.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "base/machine.h"
#include "io/line_reader.h"

namespace weft {

using JsonType = simdjson::ondemand::json_type;

// Nodes are in document order, so a container's children follow it.
struct JsonValue::Node {
  JsonType type;
  std::string_view key, text{};
  double number = 0;  // of a number or a boolean
  size_t size = 1;    // with all descendants
};

struct JsonValue::Document {
  void add(simdjson::ondemand::value value, std::string_view key, int depth) {
    constexpr int max_depth = 100;
    if (depth > max_depth) throw simdjson::simdjson_error(simdjson::DEPTH_ERROR);
    const size_t at = nodes.size();
    nodes.push_back({value.type(), key});
    switch (nodes[at].type) {
      case JsonType::array:
        for (auto element : value.get_array()) add(element.value(), key, depth + 1);
        break;
      case JsonType::object:
        for (auto member : value.get_object()) {
          const std::string_view member_key = member.unescaped_key();
          add(member.value(), member_key, depth + 1);
        }
        break;
      case JsonType::string: nodes[at].text = value.get_string().value(); break;
      case JsonType::number: nodes[at].number = value.get_double().value(); break;
      case JsonType::boolean: nodes[at].number = value.get_bool().value() ? 1 : 0; break;
      default:
        if (!value.is_null()) throw simdjson::simdjson_error(simdjson::N_ATOM_ERROR);
    }
    nodes[at].size = nodes.size() - at;
  }

  std::string name;
  simdjson::ondemand::parser parser;  // holds the strings
  std::vector<Node> nodes;
};

JsonValue JsonValue::read(const std::string& path) {
  LineReader lines(path);
  std::string text;
  for (std::string_view line; lines.next(line);) {
    if (text.size() > LineReader::longest_line)
      throw lines.error("this is far too much JSON; check the file");
    text.append(line).push_back('\n');
  }
  return parse(text, lines.name());
}

JsonValue JsonValue::parse(std::string_view text, const std::string& file_name) {
  constexpr double memory_per_byte = 16;  // about, for a tokenizer
  if (text.size() > size_t{1} << 22)
    require_memory(memory_per_byte * static_cast<double>(text.size()), file_name, "give the process more");
  const auto document = std::make_shared<Document>();
  document->name = file_name;
  const simdjson::padded_string padded(text);
  simdjson::ondemand::document cursor;
  const bool is_indexed = document->parser.iterate(padded).get(cursor) == simdjson::SUCCESS;
  try {
    if (is_indexed) document->add(cursor.get_value(), "", 0);
    if (is_indexed && cursor.current_location().error() == simdjson::OUT_OF_BOUNDS)
      return {document, document->nodes.data(), ""};
  } catch (const simdjson::simdjson_error&) {
    // The message is below.
  }
  const std::string_view last_key = document->nodes.empty() ? "" : document->nodes.back().key;
  throw Error("{}: this is not valid JSON{}; mend the file, or copy it again", file_name,
              last_key.empty() ? "" : ", at or after " + quote(last_key));
}

// Of two members with one key the last counts, as in Python.
JsonValue JsonValue::operator[](std::string_view key) const {
  JsonValue found(document_, nullptr, key);
  if (is_null()) return found;
  if (node_->type != JsonType::object) throw invalid("must be an object");
  for (const Node* child = node_ + 1; child != node_ + node_->size; child += child->size) {
    if (child->key == key) found.node_ = child;
  }
  return found;
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> children;
  if (is_null()) return children;
  if (!is_list() && node_->type != JsonType::object) throw invalid("must be a list or an object");
  for (const Node* child = node_ + 1; child != node_ + node_->size; child += child->size)
    children.push_back({document_, child, child->key});
  return children;
}

bool JsonValue::is_null() const { return !exists() || node_->type == JsonType::null; }
bool JsonValue::is_list() const { return exists() && node_->type == JsonType::array; }
bool JsonValue::is_text() const { return exists() && node_->type == JsonType::string; }

bool JsonValue::is_set() const {
  return exists() && (node_->number != 0 || !node_->text.empty() || node_->size > 1);
}

std::string_view JsonValue::text(std::optional<std::string_view> by_default) const {
  if (is_null() && by_default) return *by_default;
  if (!is_text()) throw invalid("must be a string");
  return node_->text;
}

double JsonValue::number(std::optional<double> by_default) const {
  if (is_null() && by_default) return *by_default;
  if (is_null() || node_->type != JsonType::number) throw invalid("must be a number");
  return node_->number;
}

bool JsonValue::flag(std::optional<bool> by_default) const {
  if (is_null() && by_default) return *by_default;
  if (is_null() || node_->type != JsonType::boolean) throw invalid("must be true or false");
  return node_->number != 0;
}

Index JsonValue::integer(Index least, Index most, std::optional<Index> by_default) const {
  const double value = number(by_default ? std::optional(static_cast<double>(*by_default)) : std::nullopt);
  if (value < static_cast<double>(least) || value > static_cast<double>(most) || value != std::floor(value))
    throw invalid(fmt::format("must be a whole number from {} to {}", least, most));
  return static_cast<Index>(value);
}

Error JsonValue::invalid(std::string_view what) const {
  return Error("{}: {} {}; mend the file, or copy it again", document_->name,
               key_.empty() ? "the document" : quote(key_), exists() ? what : "is missing");
}

Error JsonValue::unsupported(std::string_view supported) const {
  return Error("{}: weft does not implement {}{}; {}", document_->name, quote(key_),
               is_text() ? ": " + quote(node_->text) : "", supported);
}

}  // namespace weft
