// The formats of vector files, and their names.
#include "formats/vector_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 3> names = {"text", "binary", "glove"};  // in the order of the enum

}  // namespace

std::vector<std::string> vector_format_names() { return {names.begin(), names.end()}; }

std::string_view vector_format_name(VectorFormat format) { return names[static_cast<size_t>(format)]; }

VectorFormat vector_format_named(std::string_view name) {
  const auto* const found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    throw UsageError("{} is not a vector format; choose one of {}", quote(name), fmt::join(names, ", "));
  return static_cast<VectorFormat>(found - names.begin());
}

void refuse_model_name(std::string_view path) {
  if (path.ends_with(".weft") || path.ends_with(".weft.gz"))
    throw UsageError("{}: this name stands for a whole model, not for vectors; end it in .bin or .txt", path);
}

VectorFormat output_format(const std::string& named, const std::string& path) {
  refuse_model_name(path);
  if (!named.empty()) return vector_format_named(named);
  std::string_view name = path;
  if (name.ends_with(".gz")) name.remove_suffix(3);
  if (name.ends_with(".npy") || name.ends_with(".ft")) {
    throw UsageError("{}: this name stands for {}, which weft cannot write; end it in .bin or .txt", path,
                     name.ends_with(".npy") ? "a NumPy array" : "a fastText model");
  }
  return name.ends_with(".bin") ? VectorFormat::binary : VectorFormat::text;
}

}  // namespace weft
