// Multi-head attention on the GPU, with the online softmax and the recomputation of FlashAttention (Dao et
// al. 2022). With S = q k' scale, P = softmax(S) and delta = dout . out for each query:
//   dS = P (dout v' - delta) scale      dq = dS k      dk = dS' q      dv = P' dout
// No two warps write the same element, so there are no atomics.
#include <cfloat>
#include <climits>

#include "backend/transformer.h"
#include "elementwise.h"
#include "warp_tile.h"

namespace weft {
namespace {

constexpr int threads = 128, trained_head = 64;

// The tensor cores' kernels. A warp owns one head of 16 packed rows, whichever sequences they belong to, so
// short sentences fill the tiles, a long one has many warps, and a launch depends only on the number of rows.

// Walks over the tiles of the other matrix that the ranges of a warp's rows touch.
class TileWalk {
 public:
  __device__ TileWalk(RowRanges ranges, int first_row, int rows) {
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + tile_row(half);
      first_[half] = row < rows ? ranges.first.raw()[row] : 0;
      end_[half] = row < rows ? ranges.end.raw()[row] : 0;
    }
  }

  // Moves to the next tile, if there is one.
  __device__ bool advance() {
    int next = INT_MAX;
    for (int half = 0; half < 2; ++half) {
      if (const int from = max(first_[half], start + tile_rows); from < end_[half]) next = min(next, from);
    }
    start = across_rows(next, [](int a, int b) { return min(a, b); });
    if (start == INT_MAX) return false;
    for (int half = 0; half < 2; ++half) seen_[half] = bits_below(end_[half]) & ~bits_below(first_[half]);
    used = across_rows(seen_[0] | seen_[1], std::bit_or<unsigned>());
    return true;
  }

  // Whether this element of a ScoreTile is inside its row's range.
  __device__ bool sees(int half, int i) const { return (seen_[half] >> ScoreTile::column(i) & 1) != 0; }

  int start = -tile_rows;  // the tile's first row
  unsigned used = 0;       // a bit for each of its rows that is in any range; the others may hold anything

 private:
  __device__ unsigned bits_below(int row) const { return (1U << min(max(row - start, 0), tile_rows)) - 1; }

  template <class T, class Combine>
  __device__ static T across_rows(T x, Combine combine) {
    for (int distance = 4; distance < warp_size; distance *= 2)
      x = combine(x, __shfl_xor_sync(full_mask, x, distance));
    return x;
  }

  int first_[2], end_[2];
  unsigned seen_[2] = {};
};

// The part of a matrix that the warp of this number owns.
struct OwnTile {
  __device__ OwnTile(const MultiHeadAttention& op, int number, int all_rows)
      : head(number % op.heads()),
        column(head * op.head_size),
        row(number / op.heads() * tile_rows),
        rows((1U << min(max(all_rows - row, 0), tile_rows)) - 1) {}

  int head, column, row;
  unsigned rows;  // a bit for each that exists
};

template <int size>
__global__ __launch_bounds__(threads) void attend_tiles(MultiHeadAttention op) {
  await_earlier_kernels();
  const OwnTile own(op, warp_index(), op.q.rows());
  const OperandTile<size> q(op.q, own.row, own.column, own.rows);
  const int key_column = op.key_head(own.head) * size;
  const float scale = op.scale();
  SumTile<size> out;
  float highest[2] = {-FLT_MAX, -FLT_MAX}, sums[2] = {};
  for (TileWalk keys(op.keys, own.row, op.q.rows()); keys.advance();) {
    const OperandTile<size> k(op.k, keys.start, key_column, keys.used),
        v(op.v, keys.start, key_column, keys.used);
    ScoreTile p(q, k);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float now = highest[half];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        p.at(half, i) = keys.sees(half, i) ? p.at(half, i) * scale : -INFINITY;
        now = fmaxf(now, p.at(half, i));
      }
      now = row_reduce(now, [](float a, float b) { return fmaxf(a, b); });
      const float rescale = exp(highest[half] - now);
      highest[half] = now;
      out.scale_row(half, rescale);
      sums[half] *= rescale;
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[half] += p.at(half, i) = exp(p.at(half, i) - now);
    }
    out.add_product(p, v);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = row_reduce(sums[half], std::plus<float>());
    out.scale_row(half, sum == 0 ? 0 : 1 / sum);
    if (const int row = own.row + tile_row(half); row < op.log_normalizers.rows() && lane() % 4 == 0)
      op.log_normalizers.raw(row)[own.head] = sum == 0 ? 0 : highest[half] + __logf(sum);
  }
  out.store(op.out, own.row, own.column);
}

using HeadTile = OperandTile<trained_head>;

// What the backward pass needs of 16 queries.
struct QueryTile {
  __device__ QueryTile(const MultiHeadAttention& op, const MultiHeadGradients& d, int row, int head,
                       unsigned rows)
      : q(op.q, row, head * trained_head, rows), dout(d.dout, row, head * trained_head, rows) {
    const HeadTile out(op.out, row, head * trained_head, rows);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const bool exists = (rows >> tile_row(half) & 1) != 0;
      log_normalizers[half] = exists ? op.log_normalizers.raw(row + tile_row(half))[head] : 0;
      deltas[half] = dout.row_dot(half, out);
    }
  }

  HeadTile q, dout;
  float log_normalizers[2], deltas[2];
};

__global__ __launch_bounds__(threads) void query_tile_gradients(MultiHeadAttention op, MultiHeadGradients d) {
  await_earlier_kernels();
  const OwnTile own(op, warp_index(), op.q.rows());
  TileWalk keys(op.keys, own.row, op.q.rows());
  const QueryTile queries(op, d, own.row, own.head, own.rows);
  const float scale = op.scale();
  SumTile<trained_head> dq;
  while (keys.advance()) {
    const HeadTile k(op.k, keys.start, own.column, keys.used), v(op.v, keys.start, own.column, keys.used);
    ScoreTile s(queries.q, k), ds(queries.dout, v);
#pragma unroll
    for (int both = 0; both < 8; ++both) {
      const int half = both / 4, i = both % 4;
      const float p = keys.sees(half, i) ? exp(s.at(half, i) * scale - queries.log_normalizers[half]) : 0;
      ds.at(half, i) = p * (ds.at(half, i) - queries.deltas[half]) * scale;
    }
    dq.add_product(ds, k);
  }
  dq.store(d.dq, own.row, own.column);
}

// Its score tiles are transposed: a row is a key.
__global__ __launch_bounds__(threads) void key_tile_gradients(MultiHeadAttention op, MultiHeadGradients d) {
  await_earlier_kernels();
  const OwnTile own(op, warp_index(), op.k.rows());
  const HeadTile k(op.k, own.row, own.column, own.rows), v(op.v, own.row, own.column, own.rows);
  const float scale = op.scale();
  SumTile<trained_head> dk, dv;
  for (TileWalk walk(d.queries, own.row, op.k.rows()); walk.advance();) {
    const QueryTile queries(op, d, walk.start, own.head, walk.used);
    ScoreTile p(k, queries.q), ds(v, queries.dout);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float log_normalizer = ScoreTile::of_column(queries.log_normalizers, i),
                  delta = ScoreTile::of_column(queries.deltas, i);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        p.at(half, i) = walk.sees(half, i) ? exp(p.at(half, i) * scale - log_normalizer) : 0;
        ds.at(half, i) = p.at(half, i) * (ds.at(half, i) - delta) * scale;
      }
    }
    dv.add_product(p, queries.dout);
    dk.add_product(ds, queries.q);
  }
  dk.store(d.dk, own.row, own.column);
  dv.store(d.dv, own.row, own.column);
}

// The kernels for any type and for lists. A warp owns one head of one row.

// Each group of 8 lanes takes every fourth key and keeps a softmax of its own; the four are merged at the
// end. A lane has four adjacent columns of every 32.
template <int chunks>
__global__ __launch_bounds__(threads) void attend_rows(MultiHeadAttention op) {
  constexpr int group_lanes = 8, groups = warp_size / group_lanes;
  await_earlier_kernels();
  const int row = static_cast<int>(warp_index()) / op.heads(),
            head = static_cast<int>(warp_index()) % op.heads();
  if (row >= op.q.rows()) return;
  const int own = lane() % group_lanes * 4, key_column = op.key_head(head) * op.head_size;
  const auto get = [&](ConstAnyMatrix x, int at, int column, int chunk) {
    return 32 * chunk + own < op.head_size && at >= 0 ? Quad(load<4>(x, at, column + 32 * chunk + own))
                                                      : Quad(0);
  };
  Quad q[chunks], out[chunks];
#pragma unroll
  for (int c = 0; c < chunks; ++c) {
    q[c] = op.scale() * get(op.q, row, head * op.head_size, c);
    out[c] = 0;
  }

  const bool has_range = op.keys.first.size() > 0, has_list = op.list_starts.size() > 0;
  const int first = has_range ? op.keys.first.raw()[row] : 0;
  const int in_range = has_range ? max(op.keys.end.raw()[row] - first, 0) : 0;
  const int list_start = has_list ? op.list_starts.raw()[row] : 0;
  const int count = in_range + (has_list ? op.list_starts.raw()[row + 1] - list_start : 0);
  float highest = -FLT_MAX, sum = 0;
#pragma unroll 2
  for (int done = 0; done < count; done += groups) {
    const int i = done + lane() / group_lanes;
    const int key = i < in_range ? first + i : i < count ? op.listed.raw()[list_start + i - in_range] : -1;
    Quad products = 0, v[chunks];
#pragma unroll
    for (int c = 0; c < chunks; ++c) {
      products = products + q[c] * get(op.k, key, key_column, c);
      v[c] = get(op.v, key, key_column, c);
    }
    float score = products[0] + products[1] + products[2] + products[3];
    for (int distance = 1; distance < group_lanes; distance *= 2)
      score += __shfl_xor_sync(full_mask, score, distance);
    if (key < 0) score = -INFINITY;
    const float now = fmaxf(highest, score), rescale = exp(highest - now), p = exp(score - now);
    highest = now;
    sum = sum * rescale + p;
#pragma unroll
    for (int c = 0; c < chunks; ++c) out[c] = rescale * out[c] + p * v[c];
  }

  const auto sum_groups = [](float x) {
    x += __shfl_xor_sync(full_mask, x, group_lanes);
    return x + __shfl_xor_sync(full_mask, x, 2 * group_lanes);
  };
  const float highest_of_all = warp_reduce(highest, [](float a, float b) { return fmaxf(a, b); });
  const float rescale = exp(highest - highest_of_all);
  sum = sum_groups(sum * rescale);
#pragma unroll
  for (int c = 0; c < chunks; ++c) {
    const Quad total = Quad::map(sum_groups, (sum == 0 ? 0 : rescale / sum) * out[c]);
    if (lane() < group_lanes && 32 * c + own < op.head_size)
      store<4>(op.out, row, head * op.head_size + 32 * c + own, total);
  }
  if (lane() == 0 && op.log_normalizers.rows() > 0)
    op.log_normalizers.raw(row)[head] = sum == 0 ? 0 : highest_of_all + logf(sum);
}

// For fp32 training. The rows are the queries and then the keys. A lane owns two columns.
__global__ void row_gradients(MultiHeadAttention op, MultiHeadGradients d) {
  const int number = warp_index() / op.heads(), head = warp_index() % op.heads();
  const bool is_query = number < op.q.rows();
  const int row = is_query ? number : number - op.q.rows(), column = head * trained_head + 2 * lane();
  if (!is_query && row >= op.k.rows()) return;
  const auto dot = [](Pack<2> a, Pack<2> b) { return warp_sum(a[0] * b[0] + a[1] * b[1]); };
  const RowRanges others = is_query ? op.keys : d.queries;
  Pack<2> dq_or_dk{}, dv{};
  for (int other = others.first.raw()[row]; other < others.end.raw()[row]; ++other) {
    const int query = is_query ? row : other, key = is_query ? other : row;
    const Pack<2> q = load<2>(op.q, query, column), dout = load<2>(d.dout, query, column),
                  k = load<2>(op.k, key, column);
    const float p = exp(dot(q, k) * op.scale() - op.log_normalizers.raw(query)[head]);
    const float ds =
        p * (dot(dout, load<2>(op.v, key, column)) - dot(dout, load<2>(op.out, query, column))) * op.scale();
    for (int i = 0; i < 2; ++i) {
      dq_or_dk.values[i] += ds * (is_query ? k[i] : q[i]);
      dv.values[i] += p * dout[i];
    }
  }
  store(is_query ? d.dq : d.dk, row, column, dq_or_dk);
  if (!is_query) store(d.dv, row, column, dv);
}

bool has_tile_kernel(const MultiHeadAttention& op) {
  return op.q.is_bf16() && kernel_architecture() >= 80 && op.list_starts.size() == 0 &&
         (op.head_size == 64 || op.head_size == 128);
}

Grid warp_for_each_head(const MultiHeadAttention& op, Index items) {
  return {divide_up(items * op.heads() * warp_size, threads), threads};
}

}  // namespace

void multi_head_attention(const MultiHeadAttention& op) {
  constexpr std::string_view action = "computing attention";
  const int size = op.head_size;
  if (has_tile_kernel(op)) {
    return launch_overlapped(action, size == 64 ? attend_tiles<64> : attend_tiles<128>,
                             warp_for_each_head(op, divide_up(op.q.rows(), tile_rows)), op);
  }
  launch_overlapped(action,
                    size <= 64    ? attend_rows<2>
                    : size <= 128 ? attend_rows<4>
                                  : attend_rows<8>,
                    warp_for_each_head(op, op.q.rows()), op);
}

void multi_head_attention_backward(const MultiHeadAttention& op, const MultiHeadGradients& d) {
  constexpr std::string_view action = "computing the gradient of attention";
  if (!has_tile_kernel(op))
    return launch_warps(action, row_gradients, (op.q.rows() + op.k.rows()) * op.heads(), op, d);
  launch_overlapped(action, query_tile_gradients, warp_for_each_head(op, divide_up(op.q.rows(), tile_rows)),
                    op, d);
  launch_overlapped(action, key_tile_gradients, warp_for_each_head(op, divide_up(op.k.rows(), tile_rows)), op,
                    d);
}

}  // namespace weft
