// Preprocesses a text for a classifier, and indexes its buckets.
#include "models/classifier/features.h"

#include <algorithm>

#include "base/unicode.h"
#include "text/tokenize.h"

namespace weft {

void prepare_text(std::string_view text, Preprocessing preprocessing, std::string& tokens, Names* labels) {
  // Files that were joined by cat keep their byte-order marks.
  if (text.starts_with("\uFEFF") && text.substr(3).starts_with(label_prefix)) text.remove_prefix(3);
  tokens.assign(text) += ' ';
  for (size_t at = 0; (at = tokens.find(label_prefix, at)) != std::string::npos; ++at) {
    if (at > 0 && !is_space(tokens[at - 1])) continue;
    const auto begin = tokens.begin() + static_cast<Index>(at);
    const auto end = std::find_if(begin, tokens.end(), is_space);
    if (labels != nullptr) labels->emplace_back(begin + std::ssize(label_prefix), end);
    std::fill(begin, end, ' ');
  }
  if (preprocessing.tokenize) {
    tokenize_lines({&tokens, 1}, {.lowercase = preprocessing.lowercase});
  } else if (preprocessing.lowercase) {
    tokens = lower_case(tokens);
  }
}

std::string label_name(std::string_view label) {
  label = trim(label);
  if (label.starts_with(label_prefix) && label != label_prefix) label.remove_prefix(label_prefix.size());
  std::string name(label);
  std::ranges::replace_if(
      name, [](char byte) { return is_space(byte) || byte == '\0'; }, ' ');
  return name;
}

std::optional<CharNgrams> parse_char_ngrams(std::string_view text) {
  if (text == "none") return CharNgrams();
  const size_t dash = text.find('-');
  const int shortest = parse_number<int>(text.substr(0, dash)).value_or(0);
  const int longest = parse_number<int>(text.substr(dash == text.npos ? 0 : dash + 1)).value_or(0);
  if (shortest < 1 || longest < shortest || longest > NgramFeatures::longest) return std::nullopt;
  return CharNgrams{shortest, longest};
}

// fastText allows a shortest length of 0, or one above the longest.
std::string show_char_ngrams(CharNgrams ngrams) {
  const int shortest = std::max(1, ngrams.shortest);
  return shortest <= ngrams.longest ? fmt::format("{}-{}", shortest, ngrams.longest) : "none";
}

BucketRows::BucketRows(std::span<const Id> listed, Id buckets, Id first_row)
    : blocks_(divide_up(buckets, block_size)) {
  for (const Id bucket : listed) {
    Block& block = blocks_[bucket / block_size];
    if (block.bits == 0) block.first_row = first_row;
    block.bits |= std::uint32_t{1} << bucket % block_size;
    ++first_row;
  }
}

}  // namespace weft
