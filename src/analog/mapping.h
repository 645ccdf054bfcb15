// How a layer lies on tiles, and in which tensors of a model file.
#pragma once

#include <optional>

#include "analog/settings.h"
#include "base/types.h"

namespace weft {

// The weights of a layer that one tile holds.
struct TilePlace {
  Index first_row, rows, first_column, columns;
  Index input_part;  // how many tiles lie to its left
};

// Row by row. The parts of a side differ by at most 1, and the larger come first.
std::vector<TilePlace> cut_into_tiles(Index rows, Index columns, const MappingSettings& mapping);

// Names of tensors, which may be shared. An empty one is not needed. See ResistorArray for their meaning.
struct ArrayTensors {
  std::string weights, visible, resistors, keeps;
};

struct LayerTensors {
  // `weight` is the name of the layer's tensor in floating point, such as "hidden.0.weight".
  LayerTensors(const std::string& weight, const AnalogSettings& settings);

  std::string seen;  // by reads; it has that name
  ArrayTensors slow;
  std::optional<ArrayTensors> fast;  // of Tiki-Taka
  std::string remainders;            // of mixed precision
  std::string scales;                // [input parts, rows]: what the outputs of each tile are multiplied by
};

// The key for all the draws of a layer.
std::uint64_t layer_key(const std::string& weight, std::uint64_t seed);

}  // namespace weft
