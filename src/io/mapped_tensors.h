// The tensors of another program's safetensors file, which stay in the mapped file until they are read.
#pragma once

#include "io/model_file.h"

namespace weft {

struct MappedTensor {
  // Whether the type is F32, F16 or BF16.
  bool is_float() const;

  // Converts the values from `first` on, in row-major order.
  void read(Index first, std::span<float> values) const;

  std::string type;  // as safetensors names it
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const MappedFile> file;
};

using MappedTensors = std::map<std::string, MappedTensor>;

// Reads only the header.
MappedTensors map_safetensors(const std::string& path);

}  // namespace weft
