// The names of an enumeration's values, for options and files. Each enumeration has a function
// names_of(value) beside it that lists them in order.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

using Names = std::vector<std::string>;

template <class Choice>
std::string name_of(Choice value) {
  return names_of(value)[static_cast<size_t>(value)];
}

template <class Choice>
std::optional<Choice> choice_named(std::string_view name) {
  const Names names = names_of(Choice());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Choice>(i);
  }
  return std::nullopt;
}

// The items of a list such as "1024,512", without the spaces around them.
std::vector<std::string> split_list(std::string_view text);

std::string join_list(const std::vector<std::string>& items, std::string_view separator = ",");

}  // namespace weft
