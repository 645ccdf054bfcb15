// The CRC-32 of gzip and zlib, computed on all threads.
#include "base/checksum.h"

#include <fmt/core.h>
#include <zlib.h>

#include <vector>

#include "base/threads.h"

namespace weft {

Checksum& Checksum::add(std::string_view bytes) {
  constexpr Index piece_size = Index{1} << 20;
  const auto piece = [&](Index number) { return bytes.substr(number * piece_size, piece_size); };
  std::vector<uLong> sums(divide_up(std::ssize(bytes), piece_size));
  parallel_for(std::ssize(sums), [&](Index i, int) {
    sums[i] = crc32_z(0, reinterpret_cast<const Bytef*>(piece(i).data()), piece(i).size());
  });
  for (Index i = 0; i < std::ssize(sums); ++i) value_ = crc32_combine(value_, sums[i], std::ssize(piece(i)));
  return *this;
}

std::string Checksum::text() const { return fmt::format("{:08x}", value_); }

}  // namespace weft
