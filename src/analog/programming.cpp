// Putting layers on devices.
#include "analog/programming.h"

#include <algorithm>
#include <cstring>

#include "analog/devices.h"
#include "analog/mapping.h"
#include "base/machine.h"
#include "base/messages.h"
#include "base/numbers.h"
#include "base/threads.h"

namespace weft {
namespace {

struct HostLayer {
  HostLayer(const ModelFile& file, const std::string& name) : shape(file.shape(name)) {
    if (shape.size() != 2 || count_of(shape) == 0)
      throw file.damaged(fmt::format("its tensor {} is not a matrix", name));
    const std::span<const float> stored = file.get<float>(name, shape);
    values.assign(stored.begin(), stored.end());
  }

  Index rows() const { return shape[0]; }
  Index columns() const { return shape[1]; }
  std::span<float> row_in(const TilePlace& tile, Index row) {
    return std::span(values).subspan((tile.first_row + row) * columns() + tile.first_column, tile.columns);
  }

  Shape shape;
  std::vector<float> values;
};

// How the weights met their devices.
struct Fit {
  Index weights = 0, clamped = 0;
  float lowest = 0, highest = 0;  // of the bounds
};

// Divides the weights by their scales, and returns those.
std::vector<float> scale_down(HostLayer& layer, const std::vector<TilePlace>& tiles,
                              const MappingSettings& mapping) {
  std::vector<float> scales((tiles.back().input_part + 1) * layer.rows());
  for (const TilePlace& tile : tiles) {
    const auto own = std::span(scales).subspan(tile.input_part * layer.rows() + tile.first_row, tile.rows);
    for (Index row = 0; row < tile.rows; ++row) {
      for (const float weight : layer.row_in(tile, row)) own[row] = std::max(own[row], std::abs(weight));
    }
    const float of_tile = *std::max_element(own.begin(), own.end());
    for (Index row = 0; row < tile.rows; ++row) {
      const float largest = mapping.weight_scaling_columnwise ? own[row] : of_tile;
      own[row] = largest > 0 ? largest / static_cast<float>(mapping.weight_scaling_omega) : 1;
      for (float& weight : layer.row_in(tile, row)) weight /= own[row];
    }
  }
  return scales;
}

// Adds the tensors of one array to the file, and returns its visible weights.
std::vector<float> program_array(HostLayer layer, const ArrayTensors& names, const DeviceSettings& device,
                                 std::uint64_t key, ModelFile& file, Fit& fit) {
  const Index count = std::ssize(layer.values);
  require_memory(static_cast<double>(count) * sizeof(float) * (Resistor::values + 3), "the analog devices",
                 "choose smaller sizes, or allow more memory");
  std::vector<float> resistors(count * Resistor::values), keeps(count), visible(count);
  std::vector<Fit> fits(layer.rows());
  const float write_noise = device.apply_write_noise_on_set ? law_of(device).write_noise : 0;
  parallel_for(layer.rows(), [&](Index row, int) {
    for (Index i = row * layer.columns(); i < (row + 1) * layer.columns(); ++i) {
      const DrawnDevice drawn = draw_device(device, random_bits(key, i));
      std::memcpy(&resistors[i * Resistor::values], &drawn.resistor, sizeof(Resistor));
      keeps[i] = drawn.keep;
      const float weight = drawn.resistor.clamp(layer.values[i]);
      fits[row].clamped += weight != layer.values[i] ? 1 : 0;
      fits[row].lowest = std::min(fits[row].lowest, drawn.resistor.lowest);
      fits[row].highest = std::max(fits[row].highest, drawn.resistor.highest);
      layer.values[i] = weight;
      visible[i] = weight + write_noise * normal(random_bits(key, count + i), 0);
    }
  });
  fit.weights += count;
  for (const Fit& each : fits)
    fit = {fit.weights, fit.clamped + each.clamped, std::min(fit.lowest, each.lowest),
           std::max(fit.highest, each.highest)};

  file.add(names.resistors, {layer.rows(), layer.columns() * Resistor::values}, std::move(resistors));
  if (!names.keeps.empty()) file.add(names.keeps, layer.shape, std::move(keeps));
  file.add(names.weights, layer.shape, std::move(layer.values));
  file.add(names.visible, layer.shape, visible);
  return visible;
}

void program_layer(ModelFile& file, const std::string& weight, const AnalogSettings& settings, Fit& fit) {
  const LayerTensors names(weight, settings);
  const std::uint64_t key = layer_key(names.slow.resistors, settings.seed);
  HostLayer layer(file, weight);
  if (!names.scales.empty()) {
    const std::vector<TilePlace> tiles = cut_into_tiles(layer.rows(), layer.columns(), settings.mapping);
    file.add(names.scales, {tiles.back().input_part + 1, layer.rows()},
             scale_down(layer, tiles, settings.mapping));
  }
  std::vector<float> seen = program_array(layer, names.slow, settings.device, key, file, fit);

  std::fill(layer.values.begin(), layer.values.end(), 0);
  if (!names.remainders.empty()) file.add(names.remainders, layer.shape, layer.values);
  if (!names.fast) return;
  Fit ignored;
  const std::vector<float> fast = program_array(
      layer, *names.fast, settings.device, layer_key(names.fast->resistors, settings.seed), file, ignored);
  for (size_t i = 0; i < seen.size(); ++i) seen[i] += static_cast<float>(settings.transfer.gamma) * fast[i];
  file.add(names.seen, layer.shape, std::move(seen));
}

}  // namespace

void program_layers(ModelFile& file, const Names& weights, const AnalogSettings& settings) {
  Fit fit;
  for (const std::string& weight : weights) program_layer(file, weight, settings, fit);
  note("the drawn bounds reach from {:.3g} to {:.3g}; {:.2f}% of the weights were clamped to theirs",
       fit.lowest, fit.highest, 100 * static_cast<double>(fit.clamped) / static_cast<double>(fit.weights));
}

void read_out_layer(ModelFile& file, const std::string& weight, const AnalogSettings& settings) {
  const LayerTensors names(weight, settings);
  if (names.scales.empty()) return;
  HostLayer layer(file, weight);
  const std::vector<TilePlace> tiles = cut_into_tiles(layer.rows(), layer.columns(), settings.mapping);
  const std::span<const float> scales =
      file.get<float>(names.scales, {tiles.back().input_part + 1, layer.rows()});
  for (const TilePlace& tile : tiles) {
    for (Index row = 0; row < tile.rows; ++row) {
      for (float& value : layer.row_in(tile, row))
        value *= scales[tile.input_part * layer.rows() + tile.first_row + row];
    }
  }
  file.add(weight, layer.shape, std::move(layer.values));
}

}  // namespace weft
