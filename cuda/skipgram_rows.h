// How a team of threads reads and changes the rows of the word-vector tables. A row is a run of quads, four
// floats each, and a thread touches only its own quads, so nothing here needs a barrier.
#pragma once

#include <cuda_bf16.h>

#include "compute/skipgram_rules.h"
#include "warp.h"

namespace weft {

// A table that all teams share. Reads go past the first-level cache, which would hide the others' changes,
// and changes are added atomically, so none is lost.
//
// A row that is in many teams' hands at once gets the sum of steps that all start from the same stale value,
// which overshoots: the root of the tree would diverge at once. So a row's rate is capped in proportion to
// its spacing. That touches only the commonest rows, which have updates to spare.
class SharedTable {
 public:
  SharedTable(Matrix values, DeviceSpan<const float> spacing, float rate_per_spacing)
      : rows_(reinterpret_cast<float4*>(values.raw())),
        spacing_(spacing.raw()),
        stride_(values.stride() / 4),
        quads_(divide_up(values.columns(), 4)),
        rate_per_spacing_(rate_per_spacing) {}

  __host__ __device__ int quads() const { return quads_; }
  __device__ float4 load(int row, int quad) const { return __ldcg(address(row, quad)); }
  __device__ void add(int row, int quad, float4 change) const { atomic_add(address(row, quad), change); }
  __device__ float spacing(int row) const { return __ldg(spacing_ + row); }
  __device__ float capped(float rate, float row_spacing) const {
    return fminf(rate, rate_per_spacing_ * row_spacing);
  }

 private:
  __device__ float4* address(int row, int quad) const { return rows_ + quad + Index{row} * stride_; }

  float4* rows_;
  const float* spacing_;
  int stride_, quads_;
  float rate_per_spacing_;
};

// The kept words, in shared memory. Their spacings come along, so that no update waits for one; the upper
// half of each float is precise enough, and leaves room for more teams.
struct SentenceMemory {
  Centre words[longest_sentence];
  __nv_bfloat16 spacings[longest_sentence];
};

// The input rows of a sentence, by place in it, straight from the table. Serves any size and window.
class DirectInputs {
 public:
  static constexpr bool serves_wide_rows = true;

  __device__ DirectInputs(const SharedTable& table, const SentenceMemory& sentence, int, int, float rate)
      : table_(table), sentence_(sentence), rate_(rate) {}

  __device__ void move_to(int) {}
  __device__ void finish() {}
  __device__ float4 load(int place, int quad) const { return table_.load(sentence_.words[place].word, quad); }

  __device__ void learn(int place, int quad, float4 gradient) {
    const Id word = sentence_.words[place].word;
    table_.add(word, quad, table_.capped(rate_, sentence_.spacings[place]) * gradient);
  }

 private:
  const SharedTable& table_;
  const SentenceMemory& sentence_;
  float rate_;
};

// The same rows, kept in a ring in shared memory while the window passes over them. Each is read once and
// changed once, not once for each centre that it meets, and atomic additions are what bounds the speed.
class RingInputs {
 public:
  static constexpr bool serves_wide_rows = false;

  // A slot holds a row as it is now and as it was on entry.
  static constexpr Index bytes_needed(Index window, Index quads) {
    return (2 * window + 1) * 2 * quads * Index{sizeof(float4)};
  }

  __device__ RingInputs(const SharedTable& table, const SentenceMemory& sentence, int length, int window,
                        float rate)
      : table_(table), sentence_(sentence), length_(length), window_(window), rate_(rate) {
    next_row_ = fetch(window);
    constexpr int batch = 5;  // loads that travel together
#pragma unroll 1
    for (int first = 0; first < window; first += batch) {
      float4 rows[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) rows[i] = fetch(min(first + i, window - 1));
#pragma unroll
      for (int i = 0; i < batch; ++i) enter(min(first + i, window - 1), rows[i]);
    }
  }

  // The row that the next move needs is asked for now, and arrives while this centre is trained.
  __device__ void move_to(int centre) {
    if (centre > window_) release_first();
    enter(centre + window_, next_row_);
    next_row_ = fetch(centre + window_ + 1);
  }

  __device__ void finish() {
#pragma unroll 1
    while (first_ < length_) release_first();
  }

  __device__ float4 load(int place, int quad) const { return slot(place)[quad]; }
  __device__ void learn(int place, int quad, float4 gradient) { slot(place)[quad] += rate_ * gradient; }

 private:
  __device__ bool has_quad() const { return threadIdx.x < table_.quads(); }

  __device__ float4* slot(int place) const {
    extern __shared__ float4 ring[];
    const int number = first_slot_ + place - first_;
    return ring + (number > 2 * window_ ? number - (2 * window_ + 1) : number) * 2 * table_.quads();
  }

  __device__ float4 fetch(int place) const {
    return place < length_ && has_quad() ? table_.load(sentence_.words[place].word, threadIdx.x) : float4{};
  }

  __device__ void enter(int place, float4 row) {
    if (has_quad()) slot(place)[threadIdx.x] = slot(place)[table_.quads() + threadIdx.x] = row;
  }

  __device__ void release_first() {
    const float4* const row = slot(first_) + threadIdx.x;
    const float share =
        fminf(1, divide(table_.capped(rate_, sentence_.spacings[first_]), rate_));  // 0 / 0 gives 1
    if (has_quad())
      table_.add(sentence_.words[first_].word, threadIdx.x, share * (row[0] - row[table_.quads()]));
    ++first_;
    first_slot_ = first_slot_ == 2 * window_ ? 0 : first_slot_ + 1;
  }

  const SharedTable& table_;
  const SentenceMemory& sentence_;
  const int length_, window_;
  const float rate_;
  int first_ = 0, first_slot_ = 0;  // the first place in the ring, and where it lies

  float4 next_row_;
};

}  // namespace weft
