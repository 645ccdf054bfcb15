// Rounds matrices into their twins, several in one launch. A thread owns one value, or eight neighbours.
#include "twins.h"

#include <cstdlib>

#include "launch.h"
#include "twin_pack.h"

namespace weft {
namespace {

struct Roundings {
  static constexpr int most = 8;

  ConstMatrix matrices[most];
  bool in_eights[most];
  unsigned first_blocks[most + 1];
};

// take_step reads twins before it awaits the kernel ahead of it. So this one never lets the next start early,
// and ends only when its values can be seen.
__global__ void round_values(const __grid_constant__ Roundings all) {
  int which = 0;
  while (blockIdx.x >= all.first_blocks[which + 1]) ++which;
  const ConstMatrix x = all.matrices[which];
  const int count = all.in_eights[which] ? 8 : 1;
  const Index own = thread_index() - Index{all.first_blocks[which]} * blockDim.x,
              across = x.columns() / count;
  const Index row = own / across, column = own % across * count;
  if (row >= x.rows()) return;
  const float* const from = x.raw(row) + column;
  if (count == 1) {
    x.raw_twin(row)[column] = rounded(*from);
  } else {
    const Pack<4> low = Pack<4>::at(from), high = Pack<4>::at(from + 4);
    TwinPack<8>::at(x.raw_twin(row) + column) = {{round_pair(low[0], low[1]), round_pair(low[2], low[3]),
                                                  round_pair(high[0], high[1]),
                                                  round_pair(high[2], high[3])}};
  }
  __threadfence();
}

}  // namespace

// Whoever turns TF32 off in NVIDIA's libraries wants training in true fp32.
bool device_uses_twins() {
  static const char* const tf32 = std::getenv("NVIDIA_TF32_OVERRIDE");
  return kernel_architecture() >= 80 && (tf32 == nullptr || std::string_view(tf32) != "0");
}

void update_twins(std::span<const ConstMatrix> matrices) {
  constexpr int threads = 256;
  while (!matrices.empty()) {
    Roundings all{};
    int count = 0;
    for (; count < Roundings::most && !matrices.empty(); matrices = matrices.subspan(1)) {
      const ConstMatrix x = matrices.front();
      if (!x.has_twin()) continue;
      const bool in_eights = has_aligned_twin(x) && comes_in_fours(x) && x.columns() % 8 == 0;
      all.matrices[count] = x;
      all.in_eights[count] = in_eights;
      all.first_blocks[count + 1] =
          all.first_blocks[count] + divide_up(x.rows() * x.columns(), threads * (in_eights ? 8 : 1));
      ++count;
    }
    launch("rounding matrices", round_values, all.first_blocks[count], threads, all);
  }
}

}  // namespace weft
