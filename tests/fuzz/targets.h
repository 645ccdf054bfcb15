// What `make fuzz` feeds: each target reads a file as one of weft's parsers does, and uses what it has read.
// A target runs in a folder that seeds.sh has filled. It may refuse the file with an Error; any other
// exception is a fault.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct FuzzTarget {
  std::string_view name;
  void (*read)(const std::string& path);

  // Returns the file with one change that follows its structure, where changing bytes would seldom do.
  std::string (*mutate)(const std::string& path, std::uint32_t seed) = nullptr;
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace weft
