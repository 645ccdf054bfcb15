// The input rows of the sentence that a team is training, by their place in it. `Words` is WholeWords or
// ComposedWords.
#pragma once

#include <cuda_bf16.h>

#include "skipgram_tables.h"

namespace weft {

// The kept words. Few of the places are ever used, so the first-level cache holds them as well as shared
// memory would, and leaves that to more teams. Their spacings come along, so that no update waits for one;
// the upper half of each float is precise enough.
struct SentenceMemory {
  Centre words[longest_sentence];
  __nv_bfloat16 spacings[longest_sentence];
};

// Straight from the table, which serves any size and window.
template <class AnyWords>
class DirectInputs {
 public:
  using Words = AnyWords;
  static constexpr bool serves_wide_rows = true;

  __device__ DirectInputs(Words table, const SentenceMemory& sentence, int, int, float rate)
      : table_(table), sentence_(sentence), rate_(rate) {}

  __device__ void move_to(int) {}
  __device__ void finish() {}
  __device__ float weight(int place) const { return table_.weight(sentence_.words[place].word); }
  __device__ float4 load(int place, int quad) const { return table_.load(sentence_.words[place].word, quad); }

  __device__ void learn(int place, int quad, float4 gradient) {
    table_.learn(sentence_.words[place].word, sentence_.spacings[place], quad, rate_, gradient);
  }

 private:
  const Words table_;
  const SentenceMemory& sentence_;
  float rate_;
};

// A slot of the ring below holds a row as it is now and as it was on entry.
constexpr Index ring_bytes(Index window, Index quads) {
  return (2 * window + 1) * 2 * quads * Index{sizeof(float4)};
}

// The same rows, kept in a ring in shared memory while the window passes over them. Each is read once and
// changed once, not once for each centre that it meets, which spares most of the atomic additions.
template <class AnyWords>
class RingInputs {
 public:
  using Words = AnyWords;
  static constexpr bool serves_wide_rows = false;

  __device__ RingInputs(Words table, const SentenceMemory& sentence, int length, int window, float rate)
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

  __device__ float weight(int place) const { return table_.weight(sentence_.words[place].word); }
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
    if (has_quad() && rate_ > 0) {
      table_.learn(sentence_.words[first_].word, sentence_.spacings[first_], threadIdx.x, rate_,
                   divide(1, rate_) * (row[0] - row[table_.quads()]));
    }
    ++first_;
    first_slot_ = first_slot_ == 2 * window_ ? 0 : first_slot_ + 1;
  }

  const Words table_;
  const SentenceMemory& sentence_;
  const int length_, window_;
  const float rate_;
  int first_ = 0, first_slot_ = 0;  // the first place in the ring, and where it lies

  float4 next_row_;
};

}  // namespace weft
