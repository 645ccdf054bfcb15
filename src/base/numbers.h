// Numbers to and from text, whatever the locale.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/types.h"

namespace weft {

// The whole text as a finite decimal number that fits the type, or nothing. "010" is ten.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const char* const end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, value);
  if (problem != std::errc() || stop != end) return std::nullopt;
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(value)) return std::nullopt;
  }
  return value;
}

// A positive number of bytes such as "4G", "1.5GB" or "512MiB". K, M, G and T are powers of 1024.
std::optional<Index> parse_bytes(std::string_view text);

std::string show_bytes(double bytes);       // "39.2 MB"
std::string show_count(Index count);        // "8,807,790"
std::string show_amount(double amount);     // "8.81 M"
std::string show_duration(double seconds);  // "2:05" or "1:02:05"

}  // namespace weft
