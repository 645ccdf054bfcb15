// How a team of threads reads and changes the rows of the word-vector tables. A row is a run of quads, four
// floats each, and a thread touches only its own quads, so nothing here needs a barrier.
#pragma once

#include "compute/skipgram_rules.h"
#include "warp.h"

namespace weft {

// A table that all teams share. Reads go past the first-level cache, which would hide the others' changes,
// and changes are added atomically, so none is lost.
//
// A row that is in many teams' hands at once gets the sum of steps that all start from the same stale value,
// which overshoots: the root of the tree would diverge at once. So a row's rate is capped in proportion to
// its spacing. That touches only the commonest rows, which have updates to spare.
struct SharedTable {
  Matrix values;
  const float* spacing;
  float rate, rate_per_spacing;

  __device__ float4* quad_of(int row, int quad) const {
    return reinterpret_cast<float4*>(values.raw(row)) + quad;
  }
  __device__ float4 load(int row, int quad) const { return __ldcg(quad_of(row, quad)); }
  __device__ void add(int row, int quad, float4 change) const { atomic_add(quad_of(row, quad), change); }
  __device__ float rate_of(int row) const { return fminf(rate, rate_per_spacing * __ldg(spacing + row)); }
};

// The input rows of a sentence, by place in it, straight from the table. Serves any size and window.
class DirectInputs {
 public:
  __device__ DirectInputs(const SharedTable& table, const Centre* sentence, int, int)
      : table_(table), sentence_(sentence) {}

  __device__ void move_to(int) {}
  __device__ void finish() {}
  __device__ float4 load(int place, int quad) const { return table_.load(sentence_[place].word, quad); }

  __device__ void learn(int place, int quad, float4 gradient) {
    const Id word = sentence_[place].word;
    table_.add(word, quad, table_.rate_of(word) * gradient);
  }

 private:
  const SharedTable& table_;
  const Centre* sentence_;
};

// The same rows, kept in a ring in shared memory while the window passes over them: each is read once and
// changed once, not once for each centre that it meets. Needs a thread for every quad.
class RingInputs {
 public:
  static constexpr Index bytes_needed(Index window, Index threads) {
    return 2 * (2 * window + 1) * threads * Index{sizeof(float4)};
  }

  __device__ RingInputs(const SharedTable& table, const Centre* sentence, int length, int window)
      : table_(table), sentence_(sentence), length_(length), window_(window), slots_(2 * window + 1) {
    for (int place = 0; place < window; ++place) enter(place, fetch(place));
    next_ = fetch(window);
  }

  __device__ void move_to(int centre) {
    if (centre > window_) leave(centre - window_ - 1);
    if (centre > window_ && ++turn_ == slots_) turn_ = 0;
    first_ = max(0, centre - window_);
    enter(centre + window_, next_);
    next_ = fetch(centre + window_ + 1);
  }

  __device__ void finish() {
    for (int place = first_; place < length_; ++place) leave(place);
  }

  __device__ float4 load(int place, int) const { return *value(place); }
  __device__ void learn(int place, int, float4 gradient) { *value(place) += table_.rate * gradient; }

 private:
  __device__ bool has_quad() const { return 4 * threadIdx.x < table_.values.columns(); }

  __device__ float4* value(int place) const {
    extern __shared__ float4 ring[];
    const int slot = place - first_ + turn_;
    return ring + (slot < slots_ ? slot : slot - slots_) * 2 * blockDim.x + threadIdx.x;
  }
  __device__ float4* value_on_entry(int place) const { return value(place) + blockDim.x; }

  __device__ float4 fetch(int place) const {
    return place < length_ && has_quad() ? table_.load(sentence_[place].word, threadIdx.x) : float4{};
  }

  __device__ void enter(int place, float4 row) { *value(place) = *value_on_entry(place) = row; }

  __device__ void leave(int place) {
    const Id word = sentence_[place].word;
    const float share = fminf(1, __fdividef(table_.rate_of(word), table_.rate));  // 0 / 0 gives 1
    if (has_quad()) table_.add(word, threadIdx.x, share * (*value(place) - *value_on_entry(place)));
  }

  const SharedTable& table_;
  const Centre* sentence_;
  int length_, window_, slots_;
  int first_ = 0, turn_ = 0;  // the first place in the ring, and its slot
  float4 next_;               // on its way from memory while the present centre is trained
};

}  // namespace weft
