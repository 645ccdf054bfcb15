// Reads and writes gzip streams with zlib.
#include "base/gzip.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <new>

namespace weft {
namespace {

constexpr int gzip_window_bits = 16 + MAX_WBITS;
constexpr size_t largest_piece = size_t{1} << 30;  // zlib counts in 32 bits

// Points zlib at its input and output, and returns how much of the input it will see.
size_t aim(z_stream& stream, std::string_view in, std::span<char> out) {
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
  stream.avail_in = static_cast<uInt>(std::min(in.size(), largest_piece));
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = static_cast<uInt>(std::min(out.size(), largest_piece));
  return stream.avail_in;
}

class GzipSource final : public ByteSource {
 public:
  explicit GzipSource(ByteReader packed) : packed_(std::move(packed)) {
    if (inflateInit2(&stream_, gzip_window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

  size_t read(std::span<char> room) override {
    for (;;) {
      if (status_ == Z_STREAM_END && !start_next_member()) return 0;
      if (status_ == Z_MEM_ERROR) throw std::bad_alloc();
      if (status_ == Z_BUF_ERROR) throw damaged("is cut short");
      if (status_ != Z_OK)
        throw damaged(fmt::format("is damaged ({})", stream_.msg ? stream_.msg : "bad data"));
      const size_t offered = aim(stream_, packed_.peek(), room);
      const size_t space = stream_.avail_out;
      status_ = inflate(&stream_, Z_NO_FLUSH);
      packed_.skip(offered - stream_.avail_in);
      if (stream_.avail_out < space) return space - stream_.avail_out;
    }
  }

  bool wait(double seconds) override { return packed_.wait(seconds); }
  Index file_offset() const override { return packed_.file_offset(); }

 private:
  bool start_next_member() {
    while (packed_.peek().starts_with('\0')) packed_.skip(1);  // tapes and some archivers pad with zeros
    if (packed_.peek().empty()) return false;
    status_ = inflateReset(&stream_);
    return true;
  }

  DamagedGzip damaged(std::string_view how) const {
    return DamagedGzip("{}: the gzip stream {}; copy or make the file again", packed_.name(), how);
  }

  ByteReader packed_;
  z_stream stream_{};
  int status_ = Z_OK;
};

}  // namespace

ByteReader gunzip(ByteReader packed) {
  std::string name = packed.name();
  return {std::move(name), std::make_unique<GzipSource>(std::move(packed))};
}

GzipPacker::GzipPacker() : stream_(std::make_unique<z_stream>()) {
  constexpr int level = 3;  // about three times as fast as the usual 6, for a file a few per cent larger
  constexpr int memory_level = 8;
  if (deflateInit2(stream_.get(), level, Z_DEFLATED, gzip_window_bits, memory_level, Z_DEFAULT_STRATEGY) !=
      Z_OK)
    throw std::bad_alloc();
}

GzipPacker::~GzipPacker() { deflateEnd(stream_.get()); }

std::string GzipPacker::pack(std::string_view bytes, bool last) {
  std::string packed;
  std::array<char, 1 << 16> room{};
  do {
    const size_t offered = aim(*stream_, bytes, room);
    deflate(stream_.get(), last && offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
    bytes.remove_prefix(offered - stream_->avail_in);
    packed.append(room.data(), room.size() - stream_->avail_out);
  } while (!bytes.empty() || stream_->avail_out == 0);
  return packed;
}

}  // namespace weft
