// A JSON document that is read whole, such as a model's configuration, with errors that name file and key.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/types.h"

namespace weft {

// A view of one value, which keeps its document alive. Its strings last as long as the document.
class JsonValue {
 public:
  static JsonValue read(const std::string& path);
  static JsonValue parse(std::string_view text, const std::string& file_name);

  // A member, which need not exist. The key must outlive it.
  JsonValue operator[](std::string_view key) const;

  // The elements of an array, or the members of an object. None if the value is null.
  std::vector<JsonValue> items() const;

  // An element has the key of its array.
  std::string_view key() const { return key_; }

  bool exists() const { return node_ != nullptr; }
  bool is_null() const;  // or absent
  bool is_list() const;
  bool is_text() const;

  // Whether it is other than absent, null, false, 0 or empty.
  bool is_set() const;

  // Each throws if the value has another type, or if it is null and there is no default.
  std::string_view text(std::optional<std::string_view> by_default = {}) const;
  double number(std::optional<double> by_default = {}) const;
  bool flag(std::optional<bool> by_default = {}) const;
  Index integer(Index least, Index most, std::optional<Index> by_default = {}) const;

  // "FILE: 'KEY' " and then `what`, and a hint.
  Error invalid(std::string_view what) const;

  // For a valid value that weft cannot act on. `supported` says what it can.
  Error unsupported(std::string_view supported) const;

 private:
  struct Node;
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const Node* node, std::string_view key)
      : document_(std::move(document)), node_(node), key_(key) {}

  std::shared_ptr<const Document> document_;
  const Node* node_;
  std::string_view key_;
};

}  // namespace weft
