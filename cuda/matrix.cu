// Moves and sets the values of matrices on the card.
#include "compute/matrix.h"

#include "compute/random.h"
#include "launch.h"

namespace weft {
namespace {

// A thread owns every element that is a whole grid away from its first.
__global__ void set_uniform(Matrix values, float range, std::uint64_t key) {
  const Index count = values.rows() * values.columns(), grid = Index{gridDim.x} * blockDim.x;
  for (Index i = thread_index(); i < count; i += grid)
    values.raw(i / values.columns())[i % values.columns()] = uniform(random_bits(key, i), range);
}

}  // namespace

void fill_uniform(Matrix values, float range, std::uint64_t key) {
  launch("drawing start values", set_uniform, 1024, 256, values, range, key);
}

std::vector<float> download(ConstMatrix values) {
  std::vector<float> copy(values.rows() * values.columns());
  if (copy.empty()) return copy;
  const size_t row_bytes = values.columns() * sizeof(float);
  check(cudaMemcpy2D(copy.data(), row_bytes, values.raw(), values.stride() * sizeof(float), row_bytes,
                     values.rows(), cudaMemcpyDeviceToHost),
        "giving back results");
  return copy;
}

}  // namespace weft
