// The CRC-32 of gzip and zlib, computed on all threads. It finds accidents, not forgeries.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace weft {

// The result depends only on the bytes: not on how they were divided, nor on the number of threads.
class Checksum {
 public:
  Checksum& add(std::string_view bytes);

  // The values as they lie in memory.
  template <class Values>
  Checksum& add_values(const Values& values) {
    const auto bytes = std::as_bytes(std::span(values));
    return add({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }

  // Eight hexadecimal digits.
  std::string text() const;

 private:
  std::uint32_t value_ = 0;
};

}  // namespace weft
