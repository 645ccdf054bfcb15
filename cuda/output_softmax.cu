// The fused output layer on the GPU: cuBLAS computes the logits of some rows at a time, and a block owns a
// row.
#include "backend/output_softmax.h"

#include <algorithm>
#include <cfloat>

#include "backend/indexing.h"
#include "launch.h"

namespace weft {
namespace {

constexpr int threads = 256;

// The logits are those of the rows from first_row on. They are read once, with an online softmax.
__global__ void select_log_probabilities(ConstMatrix logits, Index first_row, OutputSoftmax op) {
  constexpr int depth = 8;  // loads that a thread has in flight
  const float* const z = logits.raw(blockIdx.x);
  const int count = static_cast<int>(logits.columns());
  float highest = -FLT_MAX, sum = 0;
  for (int first = threadIdx.x; first < count; first += depth * threads) {
    float own[depth];
#pragma unroll
    for (int i = 0; i < depth; ++i) own[i] = first + i * threads < count ? z[first + i * threads] : -INFINITY;
    const float before = highest;
    for (const float logit : own) highest = fmaxf(highest, logit);
    sum *= exp(before - highest);
    for (const float logit : own) sum += exp(logit - highest);
  }
  const float highest_of_all = block_max(highest);
  const float log_sum = logf(block_sum(sum * exp(highest - highest_of_all)));

  const Index row = first_row + blockIdx.x;
  for (int i = op.starts.raw()[row] + threadIdx.x; i < op.starts.raw()[row + 1]; i += threads)
    op.log_probabilities.raw()[i] = z[op.words.raw()[i]] - highest_of_all - log_sum;
  for (int i = threadIdx.x; i < op.best.columns(); i += threads) {
    const Id word = op.best.raw(row)[i];
    op.best_log_probabilities.raw(row)[i] = word == no_word ? 0 : z[word] - highest_of_all - log_sum;
  }
}

// It lasts as long as the process, like the workspace of cuBLAS.
Vector logit_workspace(Index size) {
  static Buffer<float>& values = *new Buffer<float>();
  if (size > values.size()) {
    values = {};
    values = Buffer<float>(std::bit_ceil(static_cast<size_t>(size)), "the logits");
  }
  return values.span();
}

}  // namespace

void output_softmax(const PackedWeight& weight, const OutputSoftmax& op) {
  constexpr Index most_logits = 1 << 26;
  const Index stride = round_up(weight.outputs(), 16), block = std::max<Index>(most_logits / stride, 1);
  for (Index first = 0; first < op.x.rows(); first += block) {
    const Index rows = std::min(block, op.x.rows() - first);
    const Matrix logits(logit_workspace(rows * stride), rows, weight.outputs(), stride);
    weight.multiply(op.x.rows(first, rows), logits);
    if (op.best.columns() > 0) top_k_columns(logits, op.bans, op.best.rows(first, rows));
    launch("computing a softmax", select_log_probabilities, rows, threads, ConstMatrix(logits), first, op);
  }
}

}  // namespace weft
