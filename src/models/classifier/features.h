// From a text to the features of a classifier: preprocessing, and fastText's hashing of word n-grams.
// Training and prediction both go through these.
#pragma once

#include <algorithm>

#include "io/fasttext_classifier.h"

namespace weft {

// With neither, tokens are what lies between white space, as in fastText.
struct Preprocessing {
  bool tokenize = false, lowercase = false;
};

// Sets `tokens` to the preprocessed text, which ends in white space. Tokens that begin with label_prefix are
// taken out first, and appended to `labels` without it, unless that is null.
void prepare_text(std::string_view text, Preprocessing preprocessing, std::string& tokens,
                  Names* labels = nullptr);

// A label as a model names it: without the prefix or white space around it, and on one line.
std::string label_name(std::string_view label);

// From "3-6", "4" or "none", without the buckets, and back.
std::optional<CharNgrams> parse_char_ngrams(std::string_view text);
std::string show_char_ngrams(CharNgrams ngrams);

// FNV-1a, except that fastText sign-extends each byte.
inline std::int32_t fasttext_hash(std::string_view word) {
  std::uint32_t hash = 2166136261;
  for (const char byte : word)
    hash = (hash ^ static_cast<std::uint32_t>(static_cast<std::int8_t>(byte))) * 16777619;
  return static_cast<std::int32_t>(hash);
}

// Calls take(bucket) for each n-gram of two or more words, given the hashes of a text's words and of </s>.
template <class Take>
void for_each_word_ngram(std::span<const std::int32_t> hashes, const NgramFeatures& ngrams,
                         const Take& take) {
  const size_t longest = ngrams.words;
  const std::uint64_t buckets = ngrams.chars.buckets;
  for (size_t first = 0; longest > 1 && first < hashes.size(); ++first) {
    std::uint64_t hash = hashes[first];
    for (size_t next = first + 1; next < std::min(hashes.size(), first + longest); ++next) {
      hash = hash * 116049371 + hashes[next];
      take(static_cast<Id>(hash % buckets));
    }
  }
}

// The row of each bucket that has one. It is a bitmap with ranks, so that it stays in the cache.
class BucketRows {
 public:
  BucketRows() = default;

  // The listed buckets rise, and have the rows from `first_row` on.
  BucketRows(std::span<const Id> listed, Id buckets, Id first_row);

  // It has no branch, so the cache misses of a loop's look-ups overlap.
  Id find(Id bucket, Id otherwise) const {
    const Block block = blocks_[static_cast<size_t>(bucket) / block_size];
    const std::uint32_t up_to_bucket = block.bits
                                       << (block_size - 1 - static_cast<size_t>(bucket) % block_size);
    const Id row = block.first_row + count_ones(up_to_bucket) - 1;
    return otherwise + (row - otherwise) * static_cast<Id>(up_to_bucket >> (block_size - 1));
  }

 private:
  static constexpr Id block_size = 32;

  struct Block {
    std::uint32_t bits = 0;
    Id first_row = 0;
  };

  // Without an instruction for it, std::popcount is a call.
  static Id count_ones(std::uint32_t bits) {
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return static_cast<Id>(((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24);
  }

  std::vector<Block> blocks_;
};

}  // namespace weft
