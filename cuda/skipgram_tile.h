// The arithmetic of word-vector training. A tile is up to 10 input rows X against up to 6 target rows T:
//
//   G = labels - sigmoid(X T')      X += rate G T      T += rate G' X
//
// A thread owns one quad of every row, and holds them all in registers from the first product to the last.
// Only a row longer than the team gives it more quads, which it must then load twice. Each lane of the first
// warp owns one element of G in each half of the tile.
#pragma once

#include "skipgram_rows.h"

namespace weft {

#ifndef K_B
#define K_B 384
#endif
constexpr int largest_team = K_B;
constexpr int half_tile = largest_group / 2;  // input rows: 5 x 6 scores fit the lanes of a warp

struct TileMemory {
  float scores[largest_team / warp_size][2][warp_size];  // each warp's part of the sums
  alignas(16) float errors[largest_group][8];            // G, padded for wide reads
};

template <bool cbow, class Inputs>
class Tile {
 public:
  // Lane i brings target i % 6.
  __device__ Tile(Inputs& inputs, Context context, const SharedTable& output, Target target,
                  TileMemory& shared)
      : inputs_(inputs),
        context_(context),
        output_(output),
        target_(target),
        shared_(shared),
        count_(cbow ? 1 : context.count),
        quads_((output.values.columns() + 3) / 4) {
#pragma unroll
    for (int j = 0; j < tile_targets; ++j) rows_[j] = __shfl_sync(whole_warp, target.row(), j);
  }

  // Adds to the loss and the number of decisions of the first warp's lanes.
  __device__ void train(float& loss, int& decisions) {
    const float own_rate = target_.exists() ? output_.rate_of(target_.row()) : 0;
    float scores[halves] = {};
    int first = 0;
    for (;; first += blockDim.x) {
      load(first + threadIdx.x);
      add_scores(scores);
      if (first + blockDim.x >= quads_) break;
    }
    share_errors(scores, loss, decisions);

    float rates[tile_targets];
#pragma unroll
    for (int j = 0; j < tile_targets; ++j) rates[j] = __shfl_sync(whole_warp, own_rate, j);
    for (;; load(first + threadIdx.x)) {
      if (first + threadIdx.x < quads_) update(first + threadIdx.x, rates);
      if ((first -= blockDim.x) < 0) break;
    }
  }

 private:
  static constexpr int most_inputs = cbow ? 1 : largest_group, halves = cbow ? 1 : 2;

  __device__ void load(int quad) {
    const bool is_mine = quad < quads_;
#pragma unroll
    for (int j = 0; j < tile_targets; ++j)
      t_[j] = is_mine && rows_[j] >= 0 ? output_.load(rows_[j], quad) : float4{};
    if constexpr (cbow) {
      float4 total{};
#pragma unroll 5
      for (int i = 0; is_mine && i < context_.count; ++i) total += inputs_.load(context_[i], quad);
      x_[0] = __frcp_rn(context_.count) * total;
    } else {
#pragma unroll
      for (int i = 0; i < most_inputs; ++i)
        x_[i] = is_mine && i < count_ ? inputs_.load(context_[i], quad) : float4{};
    }
  }

  __device__ void add_scores(float (&scores)[halves]) const {
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      if (half * half_tile >= count_) break;
      float products[cbow ? 8 : warp_size] = {};
#pragma unroll
      for (int k = 0; k < (cbow ? 1 : half_tile) * tile_targets; ++k)
        products[k] = dot(x_[half * half_tile + k / tile_targets], t_[k % tile_targets]);
      scores[half] += sum_each(products);
    }
  }

  __device__ void share_errors(float (&scores)[halves], float& loss, int& decisions) {
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      if (warp() > 0) shared_.scores[warp()][half][lane()] = scores[half];
    }
    __syncthreads();
#pragma unroll
    for (int half = 0; half < halves; ++half) {
      const int i = half * half_tile + lane() / tile_targets;
      if (warp() > 0 || lane() >= half_tile * tile_targets || i >= count_) continue;
      for (int other = 1; other < blockDim.x / warp_size; ++other)
        scores[half] += shared_.scores[other][half][lane()];
      const Decision<float> decision = decide(scores[half], !target_.exists() ? 0.0F
                                                            : target_.label() ? 1.0F
                                                                              : -1.0F);
      shared_.errors[i][lane() % tile_targets] = decision.error;
      loss += decision.loss;
      decisions += target_.exists() ? 1 : 0;
    }
    __syncthreads();
  }

  __device__ void update(int quad, const float (&rates)[tile_targets]) {
    float4 t_gradient[tile_targets] = {};
#pragma unroll
    for (int i = 0; i < most_inputs; ++i) {
      if (i >= count_) break;
      float4 x_gradient{};
#pragma unroll
      for (int j = 0; j < tile_targets; ++j) {
        const float error = shared_.errors[i][j];
        x_gradient += error * t_[j];
        t_gradient[j] += error * x_[i];
      }
      if constexpr (cbow) {
#pragma unroll 5
        for (int k = 0; k < context_.count; ++k) inputs_.learn(context_[k], quad, x_gradient);
      } else {
        inputs_.learn(context_[i], quad, x_gradient);
      }
    }
#pragma unroll
    for (int j = 0; j < tile_targets; ++j) {
      if (rows_[j] >= 0) output_.add(rows_[j], quad, rates[j] * t_gradient[j]);
    }
  }

  Inputs& inputs_;
  const Context context_;
  const SharedTable& output_;
  const Target target_;
  TileMemory& shared_;
  const int count_, quads_;
  int rows_[tile_targets];  // negative where there is no target
  float4 x_[most_inputs], t_[tile_targets];
};

}  // namespace weft
