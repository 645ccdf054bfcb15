// The SIMD kernels of backend/transformer.h, on fp32 matrices.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/simd.h"

namespace weft {
namespace {

// Combines all lanes in a few shuffles, and leaves the result in each.
template <int distance, class Combine, int... lane>
WEFT_FORMULA Lanes butterfly(Lanes x, const Combine& combine, std::integer_sequence<int, lane...> lanes) {
  x = combine(x, Lanes(__builtin_shufflevector(x.values, x.values, (lane ^ distance)...)));
  if constexpr (distance > 1) return butterfly<distance / 2>(x, combine, lanes);
  return x;
}

WEFT_FORMULA Lanes larger_of(Lanes x, Lanes y) { return select(x > y, x, y); }

WEFT_FORMULA Real lane_sum(Lanes x) {
  const auto add = [](Lanes a, Lanes b) { return a + b; };
  return butterfly<lane_count / 2>(x, add, std::make_integer_sequence<int, lane_count>()).values[0];
}

WEFT_FORMULA Real lane_max(Lanes x) {
  const auto larger = [](Lanes a, Lanes b) { return larger_of(a, b); };
  return butterfly<lane_count / 2>(x, larger, std::make_integer_sequence<int, lane_count>()).values[0];
}

// ---- Norms and rotary positions

// What the branch of one row is multiplied by.
struct BranchFactors {
  WEFT_FORMULA BranchFactors(const AddNorm& op, Index row)
      : dropout(op.dropout), scale(op.scale), key(dropout.is_on() ? op.row_key(row) : 0) {}

  WEFT_FORMULA Lanes at(Index column) const {
    if (!dropout.is_on()) return scale;
    Real factors[lane_count];
#pragma GCC unroll 1  // or it would be unrolled before it could be vectorised
    for (int i = 0; i < lane_count; ++i) factors[i] = dropout.factor(key, static_cast<int>(column) + i);
    return load(factors) * scale;
  }

  Dropout dropout;
  Real scale;
  std::uint64_t key;
};

WEFT_FORMULA Real inverse_rms(const AddNorm& op, Lanes squares) {
  return 1 / weft::sqrt(lane_sum(squares) / static_cast<Real>(op.sum.columns()) + op.epsilon);
}

inline void add_norm_rows(const AddNorm& op, Index first_row, Index end_row) {
  const Index width = op.sum.columns();
  const Real* const gain = op.gain.raw();
  for (Index row = first_row; row < end_row; ++row) {
    const Real* const x = op.x.rows() > 0 ? op.x.raw(row) : nullptr;
    const Real* const branch = op.branch.rows() > 0 ? op.branch.raw_as<Real>(row) : nullptr;
    Real *const sums = op.sum.raw(row), *const y = op.y.raw_as<Real>(row);
    const BranchFactors factors(op, row);
    Lanes squares = Real{0};
    for_each_vector(width, [&](auto part) {
      Lanes total = x != nullptr ? part.get(x) : Real{0};
      if (branch != nullptr) {
        total += factors.at(part.at) * part.get(branch);
        part.set(sums, total);
      }
      squares += total * total;
    });
    const Real r = inverse_rms(op, squares);
    for_each_vector(width, [&](auto part) { part.set(y, part.get(sums) * r * part.get(gain)); });
  }
}

// With r = 1 / rms(sum) and g = gain dy:  dsum += r (g - sum r^2 mean(g sum)),  dgain += dy sum r.
// The rows are those of one part of dgain.
inline void add_norm_rows_backward(const AddNorm& op, const AddNormGradients& d, Index first_row,
                                   Index end_row) {
  const Index width = op.sum.columns();
  const Real* const gain = op.gain.raw();
  Real* const dgain = d.dgain_parts.raw(first_row / AddNormGradients::rows_of_part);
  const bool accumulates = d.write == Write::accumulate;
  for (Index row = first_row; row < end_row; ++row) {
    const Real *const sums = op.sum.raw(row), *const dy = d.dy.raw_as<Real>(row);
    Real *const dsum = d.dsum.raw(row), *const dbranch =
                                            d.dbranch.rows() > 0 ? d.dbranch.raw_as<Real>(row) : nullptr;
    const BranchFactors factors(op, row);
    Lanes squares = Real{0}, products = Real{0};
    for_each_vector(width, [&](auto part) {
      squares += part.get(sums) * part.get(sums);
      products += part.get(gain) * part.get(dy) * part.get(sums);
    });
    const Real r = inverse_rms(op, squares),
               projection = r * r * lane_sum(products) / static_cast<Real>(width);
    for_each_vector(width, [&](auto part) {
      const Lanes x = part.get(sums), scaled = part.get(dy) * r;
      Lanes dx = part.get(gain) * scaled - x * (r * projection);
      if (accumulates) dx += part.get(dsum);
      part.set(dsum, dx);
      if (dbranch != nullptr) part.set(dbranch, factors.at(part.at) * dx);
      part.set(dgain, row > first_row ? part.get(dgain) + scaled * x : scaled * x);
    });
  }
}

inline void rotate_row(Real* x, Index width, const Real* cosines, Index half, Real sign) {
  for (Real* u = x; u < x + width; u += 2 * half) {
    for_each_vector(half, [&](auto part) {
      const Lanes cosine = part.get(cosines), sine = part.get(cosines + half) * sign;
      const Lanes first = part.get(u), second = part.get(u + half);
      part.set(u, first * cosine - second * sine);
      part.set(u + half, second * cosine + first * sine);
    });
  }
}

// ---- Attention
//
// A query takes its keys in blocks, with the online softmax (Milakov and Gimelshein 2018). The queries of a
// tile take turns after each block, so one that they share is read from L1. Blocks are counted from a query's
// own first key, so its result depends on no other query.

// Some rows of a matrix, by their numbers.
struct RowBlock {
  static constexpr int capacity = 64;

  // Takes what follows the first `skipped` of a range and then a list. Returns whether more are left.
  WEFT_FORMULA bool take(Index skipped, Id first, Id end, const Id* list = nullptr, Id listed = 0) {
    const Index in_range = end - first, left = in_range + listed - skipped;
    count = static_cast<int>(at_most(capacity, left));
    for (int i = 0; i < capacity; ++i) rows[i] = first + static_cast<Id>(skipped) + i;
    for (Index i = in_range > skipped ? in_range - skipped : 0; i < count; ++i)
      rows[i] = list[skipped + i - in_range];
    return left > capacity;
  }

  Id rows[capacity];
  int count;
};

// One head's columns of a matrix. Its kernels take `width` of them at a time, in registers.
template <int width>
class HeadColumns {
  static constexpr int vectors = width / lane_count;

 public:
  template <class Byte>
  WEFT_FORMULA HeadColumns(const MatrixView<Byte>& x, int head, int size)
      : values_(x.template raw_as<Real>() + Index{head} * size), stride_(x.stride()), size_(size) {}

  WEFT_FORMULA const Real* operator[](Index row) const { return values_ + row * stride_; }

  // products[i] = x . row i of the block. The rest of the last vector is filled with zeros.
  void dot(const Real* x, const RowBlock& block, Real* products) const {
    for (int first = 0; first < block.count; first += lane_count) {
      Lanes sums[lane_count];
#pragma GCC unroll 16
      for (int i = 0; i < lane_count; ++i) sums[i] = Real{0};
      for (int at = 0; at < size_; at += width) {
        Lanes own[vectors];
#pragma GCC unroll 16
        for (int k = 0; k < vectors; ++k) own[k] = load(x + at + k * lane_count);
#pragma GCC unroll 16
        for (int i = 0; i < lane_count; ++i) {
          if (first + i >= block.count) continue;
          const Real* const row = (*this)[block.rows[first + i]] + at;
#pragma GCC unroll 16
          for (int k = 0; k < vectors; ++k) sums[i] += own[k] * load(row + k * lane_count);
        }
      }
      store(sum_each(sums), products + first);
    }
  }

  // y = kept y + scale (the sum of weights[i] times row i). If `kept` is 0, y is not read.
  void add_weighted(const Real* weights, const RowBlock& block, Real scale, Real kept, Real* y) const {
    constexpr int chains = vectors < 8 ? 2 : 1;  // enough independent sums to hide the latency of an FMA
    for (int at = 0; at < size_; at += width) {
      Lanes sums[chains * vectors];
#pragma GCC unroll 16
      for (Lanes& each : sums) each = Real{0};
      for (int first = 0; first < block.count; first += chains) {
#pragma GCC unroll 2
        for (int i = 0; i < chains; ++i) {
          if (first + i >= block.count) continue;
          const Real* const row = (*this)[block.rows[first + i]] + at;
          const Lanes weight = weights[first + i];
#pragma GCC unroll 16
          for (int k = 0; k < vectors; ++k) sums[i * vectors + k] += weight * load(row + k * lane_count);
        }
      }
#pragma GCC unroll 16
      for (int k = 0; k < vectors; ++k) {
        Real* const to = y + at + k * lane_count;
        const Lanes total = (chains > 1 ? sums[k] + sums[(chains - 1) * vectors + k] : sums[k]) * scale;
        store(kept != 0 ? load(to) * kept + total : total, to);
      }
    }
  }

 private:
  const Real* values_;
  Index stride_;
  int size_;
};

// The softmax of one query over the keys so far.
struct RunningSoftmax {
  Real highest = minus_infinity, sum = 0;  // of exp(score - highest)

  // Replaces the products by such terms. Returns what share of the new sum the earlier terms have.
  WEFT_FORMULA Real add(Real* products, int count, Real scale) {
    Lanes lanes, top = highest, terms = Real{0};
    for (int i = 0; i < lane_count; ++i) lanes.values[i] = static_cast<Real>(i);
    for (int at = 0; at < count; at += lane_count) {
      const Lanes score =
          select(static_cast<Real>(count - at) > lanes, load(products + at) * scale, minus_infinity);
      store(score, products + at);
      top = larger_of(score, top);
    }
    const Real new_highest = lane_max(top);
    for (int at = 0; at < count; at += lane_count) {
      const Lanes term = exp(load(products + at) - new_highest);
      store(term, products + at);
      terms += term;
    }
    const Real earlier = sum == 0 ? 0 : sum * exp(Lanes(highest - new_highest)).values[0];
    highest = new_highest;
    sum = earlier + lane_sum(terms);
    return earlier / sum;
  }
};

template <int width>
void attend_in_steps_of(const MultiHeadAttention& op, AttentionTile tile) {
  const int size = op.head_size, key_head = op.key_head(tile.head);
  const HeadColumns<width> q(op.q, tile.head, size), k(op.k, key_head, size), v(op.v, key_head, size);
  const Real scale = op.scale();
  const bool has_ranges = op.keys.first.size() > 0, has_lists = op.list_starts.size() > 0;
  RunningSoftmax softmaxes[AttentionTile::most_rows];
  RowBlock keys;
  alignas(vector_bytes) Real weights[RowBlock::capacity];
  bool has_more = true;
  for (Index skipped = 0; has_more; skipped += RowBlock::capacity) {
    has_more = false;
    for (Index row = tile.first_row; row < tile.end_row; ++row) {
      const Id list = has_lists ? op.list_starts.raw()[row] : 0;
      has_more |= keys.take(skipped, has_ranges ? op.keys.first.raw()[row] : 0,
                            has_ranges ? op.keys.end.raw()[row] : 0, op.listed.raw() + list,
                            has_lists ? op.list_starts.raw()[row + 1] - list : 0);
      Real* const out = op.out.raw_as<Real>(row) + Index{tile.head} * size;
      if (keys.count > 0) {
        RunningSoftmax& softmax = softmaxes[row - tile.first_row];
        k.dot(q[row], keys, weights);
        const Real kept = softmax.add(weights, keys.count, scale);
        v.add_weighted(weights, keys, 1 / softmax.sum, kept, out);
      } else if (skipped == 0) {
        v.add_weighted(weights, keys, 0, 0, out);
      }
    }
  }
  for (Index row = tile.first_row; op.log_normalizers.rows() > 0 && row < tile.end_row; ++row) {
    const RunningSoftmax& softmax = softmaxes[row - tile.first_row];
    op.log_normalizers.raw(row)[tile.head] =
        softmax.sum == 0 ? 0 : softmax.highest + static_cast<Real>(__builtin_log(softmax.sum));
  }
}

inline void attend(const MultiHeadAttention& op, AttentionTile tile) {
  op.head_size % 64 == 0 ? attend_in_steps_of<64>(op, tile) : attend_in_steps_of<16>(op, tile);
}

// The backward pass computes the probabilities again, once for each query and once for each key, so that a
// row of a gradient has only one writer:
//   p = exp(scale q . k - log_normalizer)     ds = p (dout . v - delta), with delta = dout . out
//   dq = scale sum ds k                       dk = scale sum ds q           dv = sum p dout
template <bool of_keys>
void attend_backward(const MultiHeadAttention& op, const MultiHeadGradients& d, Matrix deltas,
                     AttentionTile tile) {
  constexpr int size = 64;
  const int head = tile.head;
  const HeadColumns<size> q(op.q, head, size), k(op.k, head, size), v(op.v, head, size),
      out(op.out, head, size), dout(d.dout, head, size);
  const RowRanges& ranges = of_keys ? d.queries : op.keys;
  const Real scale = op.scale();
  RowBlock others;
  alignas(vector_bytes) Real p[RowBlock::capacity], ds[RowBlock::capacity];
  alignas(vector_bytes) Real their_logs[RowBlock::capacity] = {}, their_deltas[RowBlock::capacity] = {};
  for (Index row = tile.first_row; row < tile.end_row; ++row) {
    const auto own = [&](const AnyMatrix& x) { return x.raw_as<Real>(row) + Index{head} * size; };
    if constexpr (!of_keys) {
      Lanes products = Real{0};
      for (int at = 0; at < size; at += lane_count) products += load(dout[row] + at) * load(out[row] + at);
      deltas.raw(row)[head] = lane_sum(products);
    }
    bool has_more = true;
    for (Index skipped = 0; has_more; skipped += RowBlock::capacity) {
      has_more = others.take(skipped, ranges.first.raw()[row], ranges.end.raw()[row]);
      for (int i = 0; of_keys && i < others.count; ++i) {
        their_logs[i] = op.log_normalizers.raw(others.rows[i])[head];
        their_deltas[i] = deltas.raw(others.rows[i])[head];
      }
      of_keys ? q.dot(k[row], others, p) : k.dot(q[row], others, p);
      of_keys ? dout.dot(v[row], others, ds) : v.dot(dout[row], others, ds);
      for (int at = 0; at < others.count; at += lane_count) {
        const Lanes log = of_keys ? load(their_logs + at) : Lanes(op.log_normalizers.raw(row)[head]);
        const Lanes delta = of_keys ? load(their_deltas + at) : Lanes(deltas.raw(row)[head]);
        const Lanes probability = exp(load(p + at) * scale - log);
        store(probability, p + at);
        store(probability * (load(ds + at) - delta), ds + at);
      }
      const Real kept = skipped > 0 ? 1 : 0;
      if constexpr (of_keys) {
        q.add_weighted(ds, others, scale, kept, own(d.dk));
        dout.add_weighted(p, others, 1, kept, own(d.dv));
      } else {
        k.add_weighted(ds, others, scale, kept, own(d.dq));
      }
    }
  }
}

constexpr TransformerKernels transformer_kernels = {
    add_norm_rows, add_norm_rows_backward, rotate_row, attend, attend_backward<false>, attend_backward<true>};

}  // namespace
}  // namespace weft
