// A full softmax in training whose logits stay in registers, as the scores do in FlashAttention (Shah et al.
// 2024). With P = softmax(H W' + b) and T = onehot(targets):
//   dH = P W - T W     is attention from the tokens to the words, with W as both keys and values;
//   dW = (P - T)' H    computes the logits again, once their normalisers are known.
// Twice the matmul costs less than writing the logits and reading them four times.
#include <cfloat>

#include "backend/fused.h"
#include "hopper.h"
#include "warp_tile.h"

namespace weft {
namespace {

// A row of H or W is padded with zeros to this many tiles, as many as a warpgroup has registers for.
constexpr int side = SharedTile::side, chunks = 4, max_size = chunks * side;
constexpr int groups = 2, threads = groups * warpgroup_size, stages = 4;
constexpr int blocks = WarpgroupTile::blocks;

// A panel is 64 whole rows. A block has one of x for each warpgroup, and then a ring of those of y.
struct Panels {
  __device__ static int in_ring(int i) { return groups + i % stages; }

  __device__ void load(int slot, const CUtensorMap& matrix, int row) {
    is_full[slot].arrive_expecting(sizeof tiles[slot]);
    for (int i = 0; i < chunks; ++i) tiles[slot][i].load(matrix, row, i * side, is_full[slot]);
  }

  SharedTile tiles[groups + stages][chunks];
  Mbarrier is_full[groups + stages];
};

using Sums = WarpgroupTile[chunks];

// The row of x that a thread has in this half. A block owns 128.
__device__ int own_row(int half) {
  return (blockIdx.x * groups + warpgroup()) * side + WarpgroupTile::row(half);
}

// Adds f(x y') y to the sums, for `count` panels of y from the row `first` on. For each, f.prepare(its first
// row) may start loads, and f.apply(its first row, x y') then turns the scores into weights. The two
// warpgroups take turns on the tensor cores, so that one multiplies while the other applies f.
template <class Function>
__device__ __forceinline__ void sum_weighted_rows(const CUtensorMap& x, const CUtensorMap& y, int first,
                                                  int count, Function& f, Sums& sums) {
  Panels& panels = aligned_shared<Panels>();
  const int group = warpgroup(), own_turn = 1 + group, other_turn = 2 - group;
  const bool loads = threadIdx.x == warpgroup_size;
  const auto load_y = [&](int i) {
    if (i < count) panels.load(Panels::in_ring(i), y, first + i * side);
  };
  if (loads) {
    for (int i = 0; i < groups; ++i) {
      panels.load(i, x, (blockIdx.x * groups + i) * side);
      load_y(i);
    }
    for (int i = groups; i < stages; ++i) load_y(i);
  }

  WarpgroupTile scores{};
  WarpgroupTile::Rounded weights{};
  const auto pin = [&] {
    scores.pin();
    weights.pin();
#pragma unroll
    for (int k = 0; k < chunks; ++k) sums[k].pin();
  };
  // Turn i adds the rows of panel i - 1, and scores those of panel i.
  const auto take_turn = [&](int i, bool adds, bool does_score) {
    if (does_score) f.prepare(first + i * side);
    if (does_score) panels.is_full[Panels::in_ring(i)].await_phase(i / stages);
    sync_warpgroups(own_turn);
    pin();
    begin_products();
#pragma unroll
    for (int k = 0; k < chunks; ++k) {
      if (does_score)
        scores.add_product<false, true>(panels.tiles[group][k], panels.tiles[Panels::in_ring(i)][k],
                                        /*overwrites=*/k == 0);
      if (adds) sums[k].add_product(weights, panels.tiles[Panels::in_ring(i - 1)][k]);
    }
    end_products();
    if (does_score || group == 0) arrive_at(other_turn);
    if (loads && i >= 2) load_y(i - 2 + stages);  // both warpgroups have ended their turn i - 1
    __syncwarp();
    await_products();
    pin();
    if (!does_score) return;
    f.apply(first + i * side, scores);
    weights = scores.rounded();
  };
  if (group == 1) arrive_at(other_turn);
  panels.is_full[group].await_phase(0);
  take_turn(0, false, true);
#pragma unroll 1
  for (int i = 1; i < count; ++i) take_turn(i, true, true);
  take_turn(count, true, false);
}

// What can be done while the previous kernel runs.
__device__ void set_up_panels(const CUtensorMap& x, const CUtensorMap& y) {
  if (threadIdx.x < groups + stages) {
    prefetch(threadIdx.x % 2 == 0 ? x : y);
    aligned_shared<Panels>().is_full[threadIdx.x].init(1);
  }
  __syncthreads();
}

// A batch has too few blocks for the GPU, so the words are split into parts, with these results for each.
struct Parts {
  struct alignas(8) Normalizer {
    float highest, sum;  // of exp(logit - highest)
  };

  // The rows of W, each times that exponential. Pair k of pack i has the columns of column_of(i, k).
  using Sum = Bf16Pack<8>[max_size / 8];
  __device__ static int column_of(int pack, int pair) { return pack / 4 * 32 + 8 * pair + pack % 4 * 2; }

  // Enough for one token and part.
  static constexpr Index bytes_each = sizeof(Sum) + sizeof(Normalizer) + sizeof(float);

  Parts(AnyMatrix workspace, int parts, int panels)
      : count(parts),
        panels_each(panels),
        sums(reinterpret_cast<Sum*>(workspace.raw())),
        normalizers(reinterpret_cast<Normalizer*>(sums + workspace.rows() * count)),
        target_logits(reinterpret_cast<float*>(normalizers + workspace.rows() * count)) {}

  int count, panels_each;
  Sum* sums;                // [batch, parts]
  Normalizer* normalizers;  // [batch, parts]
  float* target_logits;     // [batch]
};

// The online softmax of a thread's two tokens. It has a quarter of each sum of exponentials.
struct OnlineSoftmax {
  __device__ void prepare(int first_word) {
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      const int word = first_word + WarpgroupTile::column(i / 2, i % 2);
      biases[i / 2][i % 2] = word < static_cast<int>(bias.size()) ? bias.raw()[word] : -INFINITY;
    }
  }

  __device__ void apply(int first_word, WarpgroupTile& logits) {
    const float before[] = {highest[0], highest[1]};
    logits.for_each([&](float& logit, int block, int half, int i) {
      logit += biases[block][i];
      highest[half] = fmaxf(highest[half], logit);
    });
    const int wanted[] = {targets[0] - first_word - WarpgroupTile::column(0),
                          targets[1] - first_word - WarpgroupTile::column(0)};
    logits.for_each([&](float logit, int block, int half, int i) {
      if (wanted[half] == 8 * block + i) target_logits[half] = logit;
    });
    float rescale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      highest[half] = row_reduce(highest[half], [](float a, float b) { return fmaxf(a, b); });
      rescale[half] = exp(before[half] - highest[half]);
      sum[half] *= rescale[half];
    }
    logits.for_each(
        [&](float& logit, int, int half, int) { sum[half] += logit = exp(logit - highest[half]); });
#pragma unroll
    for (int k = 0; k < chunks; ++k)
      sums[k].for_each([&](float& value, int, int half, int) { value *= rescale[half]; });
  }

  ConstVector bias;
  Id targets[2];
  Sums& sums;
  float highest[2] = {-FLT_MAX, -FLT_MAX}, sum[2] = {}, target_logits[2] = {}, biases[blocks][2] = {};
};

// A block owns 128 tokens and one part of the words.
__global__ __launch_bounds__(threads, 1) void softmax_of_parts(const __grid_constant__ CUtensorMap hidden,
                                                               const __grid_constant__ CUtensorMap weight,
                                                               ConstVector bias, Ids targets, Parts parts) {
  if (!is_compiled_with_wgmma()) return __trap();
  set_up_panels(hidden, weight);
  await_earlier_kernels();
  const int rows[] = {own_row(0), own_row(1)}, first_word = blockIdx.y * parts.panels_each * side;
  const int panels = min(parts.panels_each, static_cast<int>(divide_up(bias.size() - first_word, side)));
  const auto target_of = [&](int row) { return row < targets.size() ? targets.raw()[row] : no_word; };
  Sums sums = {};
  OnlineSoftmax softmax{bias, {target_of(rows[0]), target_of(rows[1])}, sums};
  sum_weighted_rows(hidden, weight, first_word, panels, softmax, sums);

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = row_reduce(softmax.sum[half], std::plus<float>());
    const float target_logit = row_reduce(softmax.target_logits[half], std::plus<float>());
    if (softmax.targets[half] == no_word) continue;
    const Index at = Index{rows[half]} * parts.count + blockIdx.y;
#pragma unroll
    for (int i = 0; i < 2 * chunks; ++i) {
      Bf16Pack<8> pack;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const float(&pair)[2] = sums[i / 2].values[i % 2 * 4 + k][half];
        pack.pairs[k] = round_pair(pair[0], pair[1]);
      }
      parts.sums[at][4 * i + lane() % 4] = pack;
    }
    if (lane() % 4 > 0) continue;
    parts.normalizers[at] = {softmax.highest[half], sum};
    if (const int own = softmax.targets[half] - first_word; own >= 0 && own < panels * side)
      parts.target_logits[rows[half]] = target_logit;
  }
}

constexpr int joining_threads = 128;

// Sets the losses and dH. A warp owns a token; lane i has the normaliser of part i, and pack i of each sum.
__global__ __launch_bounds__(joining_threads, 2) void join_parts(FusedSoftmax op, Parts parts,
                                                                 DeviceSpan<TokenLoss> losses) {
  await_earlier_kernels();
  const Index row = warp_index(), first = row * parts.count;
  if (row >= op.targets.size()) return;
  constexpr int together = 16;  // parts whose loads are issued together
  Bf16Pack<8> packs[together];
  const auto load_from = [&](int part) {
#pragma unroll
    for (int i = 0; i < together; ++i) packs[i] = parts.sums[first + min(part + i, parts.count - 1)][lane()];
  };
  load_from(0);
  const Id target = op.targets.raw()[row];
  const Parts::Normalizer own = parts.normalizers[first + min(lane(), parts.count - 1)];
  const float logit = parts.target_logits[row];
  const float highest = warp_reduce(own.highest, [](float a, float b) { return fmaxf(a, b); });
  const float rescale = lane() < parts.count ? exp(own.highest - highest) : 0,
              sum = warp_sum(own.sum * rescale);
  const float share = rescale / sum;

  Bf16Pack<8> of_target{};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (const int column = Parts::column_of(lane(), k); target != no_word && column < op.weight.columns())
      of_target.pairs[k] = Bf16Pack<2>::at(op.weight.raw_as<Bf16>(target) + column).pairs[0];
  }
  float totals[8] = {};
#pragma unroll 1
  for (int part = 0; part < parts.count; part += together) {
    if (part > 0) load_from(part);
#pragma unroll
    for (int i = 0; i < together; ++i) {
      const float factor = __shfl_sync(full_mask, share, part + i);
      for (int k = 0; k < 8; ++k) totals[k] += factor * packs[i][k];
    }
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const Pack<2> pair{{totals[2 * k] - of_target[2 * k], totals[2 * k + 1] - of_target[2 * k + 1]}};
    if (const int column = Parts::column_of(lane(), k); column < op.weight.columns())
      store(op.dhidden, row, column, target != no_word ? pair : Pack<2>{});
  }
  if (lane() > 0) return;
  const float log_sum = logf(sum);
  losses.raw()[row] = target != no_word ? TokenLoss{log_sum - (logit - highest), highest + log_sum, 1,
                                                    logit < highest ? 1 : 0}
                                        : TokenLoss();
}

// (P - T)' for a thread's two words. It has a quarter of each sum over the tokens.
struct LogitGradients {
  __device__ void prepare(int first_token) {
#pragma unroll
    for (int i = 0; i < 2 * blocks; ++i) {
      const int token = first_token + WarpgroupTile::column(i / 2, i % 2);
      const bool is_inside = token < static_cast<int>(all_targets.size());
      targets[i / 2][i % 2] = is_inside ? all_targets.raw()[token] : no_word;
      log_normalizers[i / 2][i % 2] = is_inside ? losses[token].log_normalizer : 0;
    }
  }

  __device__ void apply(int, WarpgroupTile& logits) {
    logits.for_each([&](float& logit, int block, int half, int i) {
      const float log_normalizer = targets[block][i] != no_word ? log_normalizers[block][i] : INFINITY;
      logit = exp(logit + biases[half] - log_normalizer);
      if (targets[block][i] == words[half]) logit -= 1;
      dbiases[half] += logit;
    });
  }

  Ids all_targets;
  const TokenLoss* losses;
  Id words[2];
  float biases[2], dbiases[2] = {}, log_normalizers[blocks][2] = {};
  Id targets[blocks][2] = {};
};

// A block owns 128 words.
__global__ __launch_bounds__(threads, 1) void weight_gradients(const __grid_constant__ CUtensorMap hidden,
                                                               const __grid_constant__ CUtensorMap weight,
                                                               FusedSoftmax op,
                                                               DeviceSpan<const TokenLoss> losses) {
  if (!is_compiled_with_wgmma()) return __trap();
  set_up_panels(weight, hidden);
  await_earlier_kernels();
  const Id words[] = {own_row(0), own_row(1)};
  const auto bias_of = [&](Id word) { return word < op.bias.size() ? op.bias.raw()[word] : -INFINITY; };
  Sums sums = {};
  LogitGradients dz{op.targets, losses.raw(), {words[0], words[1]}, {bias_of(words[0]), bias_of(words[1])}};
  sum_weighted_rows(weight, hidden, 0, divide_up(op.targets.size(), side), dz, sums);

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float dbias = row_reduce(dz.dbiases[half], std::plus<float>());
    if (words[half] >= op.bias.size()) continue;
    if (lane() % 4 == 0) op.dbias.raw()[words[half]] = dbias;
#pragma unroll
    for (int i = 0; i < chunks * blocks; ++i) {
      const float(&pair)[2] = sums[i / blocks].values[i % blocks][half];
      if (const int column = WarpgroupTile::column(i); column < op.dweight.columns())
        store(op.dweight, words[half], column, Pack<2>{{pair[0], pair[1]}});
    }
  }
}

}  // namespace

bool try_fused_softmax(const FusedSoftmax& op, DeviceSpan<TokenLoss> losses) {
  constexpr Index least_words = 4096;  // fewer would give weight_gradients too few blocks
  const Index tokens = op.hidden.rows(), words = op.weight.rows();
  if (tokens == 0 || words < least_words || op.hidden.columns() > max_size) return false;
  if (!is_aligned_bf16(op.hidden) || !is_aligned_bf16(op.weight) || !is_aligned_bf16(op.workspace))
    return false;
  if (!is_aligned_to_4(op.dhidden) || !is_aligned_to_4(op.dweight) || !has_wgmma()) return false;

  constexpr std::string_view action = "computing a softmax";
  constexpr int bytes = shared_bytes_for<Panels>;
  allow_shared_bytes<softmax_of_parts>(bytes, action);
  allow_shared_bytes<weight_gradients>(bytes, action);
  const Index token_blocks = divide_up(tokens, groups * side), panels = divide_up(words, side);
  const Index most_parts = std::min<Index>(warp_size, words * Index{sizeof(Bf16)} / Parts::bytes_each);
  const Index panels_each = divide_up(
      panels, std::clamp<Index>(gpu_attribute(cudaDevAttrMultiProcessorCount) / token_blocks, 1, most_parts));
  const Parts parts(op.workspace, divide_up(panels, panels_each), panels_each);
  const CUtensorMap hidden = tensor_map(op.hidden), weight = tensor_map(op.weight);
  launch_overlapped(action, softmax_of_parts, {dim3(token_blocks, parts.count), threads, bytes, 1}, hidden,
                    weight, op.bias, op.targets, parts);
  launch_overlapped(action, join_parts, {divide_up(tokens * warp_size, joining_threads), joining_threads}, op,
                    parts, losses);
  fork_stream([&] {
    launch_overlapped(action, weight_gradients, {dim3(divide_up(words, groups * side)), threads, bytes, 1},
                      hidden, weight, op, losses);
  });
  return true;
}

}  // namespace weft
