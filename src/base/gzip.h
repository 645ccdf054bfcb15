// Reads and writes gzip streams.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/byte_reader.h"
#include "base/error.h"

struct z_stream_s;

namespace weft {

// Thrown once all the bytes before the damage have been delivered.
class DamagedGzip : public Error {
 public:
  using Error::Error;
};

// The content of a gzip stream, which may have several members.
ByteReader gunzip(ByteReader packed);

class GzipPacker {
 public:
  GzipPacker();
  ~GzipPacker();

  // Takes more of the content and returns more of the stream. `last` ends the stream.
  std::string pack(std::string_view bytes, bool last);

 private:
  std::unique_ptr<z_stream_s> stream_;
};

}  // namespace weft
