// The arithmetic of word-vector training. A tile is a group of input rows X against up to 6 target rows T:
//
//   G = labels - sigmoid(X T')      X += rate G T      T += rate G' X
//
// A thread owns one quad of every row. It holds T and its gradient in registers while X passes by, 5 rows at
// a time, so that each lane of the first warp can own one element of G. Only a row longer than the team
// gives a thread several quads, which it must then load again for each product.
#pragma once

#include "skipgram_rows.h"

namespace weft {

constexpr int largest_team = 384;  // leaves a thread the 168 registers that a tile needs
constexpr int tile_inputs = warp_size / tile_targets;

struct TileMemory {
  float scores[largest_team / warp_size - 1][warp_size];  // the other warps' parts of the sums
  alignas(16) float errors[warp_size];                    // G
};

struct RatedTarget {
  Target target;
  float rate = 0;
};

__device__ inline RatedTarget from_lane(RatedTarget own, int source) {
  const int row = __shfl_sync(whole_warp, own.target.row(), source);
  const bool label = __shfl_sync(whole_warp, own.target.label(), source);
  return {{row, label}, __shfl_sync(whole_warp, own.rate, source)};
}

// Kept by the lanes of the first warp.
struct LaneTally {
  float loss = 0;
  int decisions = 0;
};

template <bool cbow, class Inputs>
class Tile {
 public:
  // Lane i brings target i % 6.
  __device__ Tile(Inputs& inputs, const SharedTable& output, RatedTarget own, TileMemory& shared)
      : inputs_(inputs), output_(output), own_(own), shared_(shared), quads_(output.quads()) {}

  __device__ void train(Context context, LaneTally& tally) {
    const int quad = threadIdx.x, team = blockDim.x;
    const bool is_wide = Inputs::serves_wide_rows && quads_ > team;
    if (!is_wide) load_targets(quad);
#pragma unroll 1
    for (int done = 0; done < (cbow ? 1 : context.count); done += tile_inputs) {
      const Context part = cbow ? context : context.part(done, tile_inputs);
      if (is_wide) {
        train_wide(part, tally);
      } else {
        load_inputs(part, quad);
        share_errors(part, score(), tally);
        update_inputs(part, quad);
      }
    }
    if (!is_wide) update_targets(quad);
  }

 private:
  static constexpr int x_rows = cbow ? 1 : tile_inputs;

  __device__ void train_wide(Context part, LaneTally& tally) {
    float own_score = 0;
    for (int quad = threadIdx.x; quad < round_up(quads_, blockDim.x); quad += blockDim.x) {
      load_targets(quad);
      load_inputs(part, quad);
      own_score += score();
    }
    share_errors(part, own_score, tally);
    for (int quad = threadIdx.x; quad < round_up(quads_, blockDim.x); quad += blockDim.x) {
      load_targets(quad);
      load_inputs(part, quad);
      update_inputs(part, quad);
      update_targets(quad);
    }
  }

  __device__ void load_targets(int quad) {
#pragma unroll
    for (int j = 0; j < tile_targets; ++j) {
      const int row = __shfl_sync(whole_warp, own_.target.row(), j);
      t_[j] = quad < quads_ && row >= 0 ? output_.load(row, quad) : float4{};
      t_gradient_[j] = {};
    }
  }

  __device__ void load_inputs(Context part, int quad) {
    const int count = quad < quads_ ? part.count : 0;
    if constexpr (cbow) {
      float4 total{};
      float total_weight = 0;
#pragma unroll 5
      for (int i = 0; i < count; ++i) {
        const float weight = inputs_.weight(part[i]);
        total += weight * inputs_.load(part[i], quad);
        total_weight += weight;
      }
      x_[0] = divide(1, fmaxf(total_weight, 1)) * total;
    } else {
#pragma unroll
      for (int i = 0; i < x_rows; ++i) x_[i] = i < count ? inputs_.load(part[i], quad) : float4{};
    }
  }

  // Lane 6 i + j gets the warp's part of x[i] . t[j].
  __device__ float score() const {
    float products[cbow ? 8 : warp_size] = {};
#pragma unroll
    for (int k = 0; k < x_rows * tile_targets; ++k)
      products[k] = dot(x_[k / tile_targets], t_[k % tile_targets]);
    return sum_each(products);
  }

  __device__ void share_errors(Context part, float own_score, LaneTally& tally) {
    if (warp() > 0) shared_.scores[warp() - 1][lane()] = own_score;
    __syncthreads();
    if (warp() == 0) {
#pragma unroll 1
      for (int other = 1; other < blockDim.x / warp_size; ++other)
        own_score += shared_.scores[other - 1][lane()];
      const bool is_real = own_.target.exists() && lane() < (cbow ? 1 : part.count) * tile_targets;
      const Decision<float> decision = decide(own_score, !is_real              ? 0.0F
                                                         : own_.target.label() ? 1.0F
                                                                               : -1.0F);
      shared_.errors[lane()] = decision.error;
      tally.loss += decision.loss;
      tally.decisions += is_real ? 1 : 0;
    }
    __syncthreads();
  }

  __device__ void update_inputs(Context part, int quad) {
#pragma unroll
    for (int i = 0; i < x_rows; ++i) {
      if (i > 0 && i >= part.count) break;
      float4 x_gradient{};
#pragma unroll
      for (int j = 0; j < tile_targets; ++j) {
        const float error = shared_.errors[i * tile_targets + j];
        x_gradient += error * t_[j];
        t_gradient_[j] += error * x_[i];
      }
      if (quad >= quads_) continue;
      if constexpr (cbow) {
#pragma unroll 5
        for (int k = 0; k < part.count; ++k) inputs_.learn(part[k], quad, x_gradient);
      } else {
        inputs_.learn(part[i], quad, x_gradient);
      }
    }
  }

  __device__ void update_targets(int quad) {
#pragma unroll
    for (int j = 0; j < tile_targets; ++j) {
      const int row = __shfl_sync(whole_warp, own_.target.row(), j);
      const float rate = __shfl_sync(whole_warp, own_.rate, j);
      if (quad < quads_ && row >= 0 && rate > 0) output_.add(row, quad, rate * t_gradient_[j]);
    }
  }

  Inputs& inputs_;
  const SharedTable& output_;
  const RatedTarget own_;
  TileMemory& shared_;
  const int quads_;
  float4 x_[x_rows], t_[tile_targets], t_gradient_[tile_targets];
};

}  // namespace weft
