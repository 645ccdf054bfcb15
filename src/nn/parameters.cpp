// The parameters of a network.
#include "nn/parameters.h"

#include <algorithm>
#include <cmath>

#include "backend/update.h"
#include "base/strings.h"

namespace weft {
namespace {

// Real is float, and nothing is copied, in every build but that of the gradient checks.
template <class T>
std::vector<float> as_floats(std::vector<T> values) {
  if constexpr (std::is_same_v<T, float>) return values;
  return {values.begin(), values.end()};
}

template <class T>
void upload_floats(std::span<const float> values, DeviceSpan<T> to) {
  if constexpr (std::is_same_v<T, float>) return upload(values, to);
  upload(std::vector<T>(values.begin(), values.end()), to);
}

}  // namespace

Parameter Layout::add(std::string name, Index rows, Index columns, Role role, std::vector<std::string> parts,
                      Index blocks) {
  constexpr double max_values = 1e15;
  if (static_cast<double>(rows) * static_cast<double>(columns) + static_cast<double>(size_) > max_values) {
    throw Error("not enough memory for {}, of {} x {} values; choose smaller sizes", name, show_count(rows),
                show_count(columns));
  }
  const Parameter place{size_, rows, columns};
  entries_.push_back({std::move(name), place, role, std::move(parts), blocks});
  size_ += round_up(place.size(), ParameterSlice::alignment);
  return place;
}

const Layout::Entry* Layout::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

void Layout::make_self_updating(std::string_view name, OwnUpdate update) {
  Entry& entry = entries_[find(name) - entries_.data()];
  entry.role = Role::state;
  entry.own_update = std::move(update);
}

Layout Layout::trained() const {
  Layout part;
  for (const Entry& entry : entries_) {
    if (entry.role == Role::state) continue;
    part.entries_.push_back(entry);
    part.size_ = entry.place.offset + round_up(entry.place.size(), ParameterSlice::alignment);
  }
  return part;
}

ParameterValues::ParameterValues(const Layout& layout, std::string_view purpose)
    : values_(layout.size(), purpose) {
  fill_zero(values_.span());
}

// In fp32 a GPU would only get a second copy, and lose its fused kernels.
void ParameterValues::pack(Parameter p, ComputeType type) {
  const DType dtype = activation_dtype(type);
  if (device_is_host() || dtype != DType::fp32)
    packed_.insert_or_assign(p.offset, PackedParameter{PackedWeight((*this)[p], type), dtype});
}

const PackedParameter* ParameterValues::packed(Parameter p) const {
  const auto found = packed_.find(p.offset);
  return found != packed_.end() ? &found->second : nullptr;
}

void init_uniform(const Layout& layout, ParameterValues& weights, double range, std::uint64_t key) {
  for (const Layout::Entry& entry : layout.entries()) {
    if (entry.role == Layout::Role::bias) continue;
    const Parameter place = entry.place;
    const double usual =
        entry.role == Layout::Role::embedding ? 0.1 : 1 / std::sqrt(place.rows + place.columns);
    fill_uniform(weights[place], static_cast<float>(range > 0 ? range : usual),
                 random_bits(key, place.offset));
  }
}

void save_values(const Layout& layout, const ParameterValues& values, ModelFile& file,
                 const std::string& prefix) {
  for (const Layout::Entry& entry : layout.entries())
    file.add(prefix + entry.name, entry.shape(), as_floats(download(values.vector(entry.place))));
}

void load_values(const Layout& layout, const ModelFile& file, ParameterValues& values,
                 const std::string& prefix) {
  for (const Layout::Entry& entry : layout.entries())
    upload_floats(file.get<float>(prefix + entry.name, entry.shape()), values.vector(entry.place));
}

void require_values(const Layout& layout, const ModelFile& file) {
  for (const Layout::Entry& entry : layout.entries()) file.get<float>(entry.name, entry.shape());
}

}  // namespace weft
