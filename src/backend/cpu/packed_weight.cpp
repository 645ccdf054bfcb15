// Packed weights on the CPU: choosing a kernel, and sharing its work among the threads. No value depends on
// how y is split into blocks.
#include "backend/packed_weight.h"

#include <bit>
#include <limits>
#include <vector>

#include "backend/cpu/packed_kernels.h"
#include "backend/cpu/work.h"
#include "backend/sparse_input_weight.h"

namespace weft {

DType activation_dtype(ComputeType) { return DType::fp32; }

PackedWeight::PackedWeight(ConstMatrix weight, ComputeType type)
    : PackedWeight(weight.rows(), weight.columns(), type, [&](Index row, Real* values) {
        kernels().copy(weight.raw(row), values, weight.columns());
      }) {}

#ifdef WEFT_DOUBLE
// The kernels have no double build, so here W is a plain matrix.

PackedWeight::PackedWeight(Index outputs, Index inputs, ComputeType type, const ReadRow& read_row)
    : outputs_(outputs), inputs_(inputs), type_(type), values_(bytes(outputs, inputs, type), "the weights") {
  for (Index row = 0; row < outputs; ++row)
    read_row(row, reinterpret_cast<Real*>(values_.span().raw()) + row * inputs);
}

Index PackedWeight::bytes(Index outputs, Index inputs, ComputeType) {
  return outputs * inputs * Index{sizeof(Real)};
}

void PackedWeight::multiply(ConstAnyMatrix x, AnyMatrix y, Write write, Index first_output) const {
  const ConstMatrix all({reinterpret_cast<const Real*>(values_.span().raw()), 0}, outputs_, inputs_, inputs_);
  matmul(x, transposed(all.rows(first_output, y.columns())), y, Precision::fp32, write);
}

std::unique_ptr<SparseInputWeight> pack_for_sparse_inputs(ConstMatrix, ComputeType) { return nullptr; }

#else
namespace {

const PackedKernel& packed_kernel_for(ComputeType type) {
  const PackedKernels& set =
      type == ComputeType::float32 ? *instruction_set().packed : low_precision_kernels();
  return set.of_type[static_cast<size_t>(type)];
}

// Rows and columns of y. A block converts its rows of x and reads its rows of W, and the cheapest grid has
// the least of both. A small matmul uses fewer threads than there are.
std::pair<Index, Index> choose_packed_block(const PackedKernel& kernel, const PackedLayout& layout,
                                            ComputeType type, Index rows, Index columns) {
  constexpr Index least_work = 1 << 18, cost_of_reading = 8;  // in products of two words
  const Index cost_of_converting = type == ComputeType::int8 ? 64 : 12;
  const Index cached_words = kernel.tile_rows >= 12 ? 96 << 10 : 48 << 10;  // AVX-512 comes with a larger L2
  const Index max_rows = std::clamp<Index>(cached_words / (layout.block_chunks * kernel.chunk_size), 64, 256);
  const Index work = (rows + cost_of_reading) * columns * layout.chunks * line_words;
  const Index tasks = std::clamp<Index>(work / least_work, 1, free_threads());
  std::pair<Index, Index> best;
  Index least_cost = std::numeric_limits<Index>::max();
  for (Index down = 1; down <= tasks; ++down) {
    const Index blocks = divide_up(divide_up(rows, down), max_rows);
    const Index height = std::min(rows, round_up(divide_up(rows, down * blocks), kernel.tile_rows));
    const Index width = round_up(divide_up(columns, tasks / down), 2 * line_words);
    const Index cost = blocks * (height * width + cost_of_converting * height + cost_of_reading * width);
    if (cost < std::exchange(least_cost, std::min(cost, least_cost))) best = {height, width};
  }
  return best;
}

// The lower half of the word is `lower` in bf16. The upper half brings the whole word nearest to `upper`.
float word_of_pair(float lower, float upper) {
  constexpr std::uint32_t sign = 0x80000000, half = 0x8000;
  const std::uint32_t low = (std::bit_cast<std::uint32_t>(lower) + half) >> 16;
  const auto bits = std::bit_cast<std::uint32_t>(upper);
  const std::uint32_t high = (std::max((bits & ~sign) + half, low) - low) & 0xFFFF0000;
  return std::bit_cast<float>((bits & sign) | high | low);
}

class SparsePanels final : public SparseInputWeight {
 public:
  SparsePanels(ConstMatrix weight, const PackedKernels& kernels)
      : kernels_(kernels),
        words_(round_up(weight.rows(), sparse_panel_outputs) / 2 * weight.columns(), "the weights") {
    const Index inputs = weight.columns();
    const auto value = [&](Index output, Index input) {
      return output < weight.rows() ? weight.raw(output)[input] : 0;
    };
    for_each_range(words_.size() / inputs, line_words, [&](Index first, Index) {
      float* const lines = words_.span().raw() + first / sparse_panel_words * sparse_panel_words * inputs +
                           first % sparse_panel_words;
      for (Index input = 0; input < inputs; ++input) {
        for (Index i = 0; i < line_words; ++i) {
          lines[input * sparse_panel_words + i] =
              word_of_pair(value(2 * first + i, input), value(2 * first + i + line_words, input));
        }
      }
    });
  }

  void multiply(ConstMatrix x, Matrix y) const override {
    struct Places : std::vector<int> {};
    constexpr Index rows_per_task = 64;
    for_each_range(x.rows(), rows_per_task, [&](Index first, Index end) {
      const RowRange rows{first, end - first};
      Places& places = thread_workspace<Places>();
      places.resize(std::max<size_t>(places.size(), (end - first) * (x.columns() + 1) + 8));
      kernels_.multiply_sparse(rows.of(x), words_.span().raw(), rows.of(y), places.data());
    });
  }

 private:
  const PackedKernels& kernels_;
  Buffer<float> words_;
};

}  // namespace

Index PackedWeight::bytes(Index outputs, Index inputs, ComputeType type) {
  return PackedLayout(outputs, inputs, type).size * Index{sizeof(float)};
}

PackedWeight::PackedWeight(Index outputs, Index inputs, ComputeType type, const ReadRow& read_row)
    : outputs_(outputs), inputs_(inputs), type_(type), values_(bytes(outputs, inputs, type), "the weights") {
  const PackedKernel& kernel = packed_kernel_for(type);
  const PackedLayout layout(outputs, inputs, type);
  const Index width = layout.chunks * line_words * inputs_per_word(type), stride = width + line_words;
  for_each_range(layout.outputs, round_up(4 * rows_per_range(width), line_words),
                 [&](Index first, Index end) {
                   // Not the thread's workspace, since read_row may multiply.
                   Buffer<float> buffer(line_words * stride, "the weights");
                   const Matrix rows(buffer.span(), line_words, width, stride);
                   for (; first < end; first += line_words) {
                     for (Index i = 0; i < line_words; ++i) {
                       if (first + i < outputs) read_row(first + i, rows.raw(i));
                       std::fill(rows.raw(i) + (first + i < outputs ? inputs : 0), rows.raw(i) + width, 0);
                     }
                     kernel.pack(rows, layout, first, reinterpret_cast<float*>(values_.span().raw()));
                   }
                 });
}

void PackedWeight::multiply(ConstAnyMatrix x, AnyMatrix y, Write write, Index first_output) const {
  if (y.rows() == 0 || y.columns() == 0) return;
  const ConstMatrix in = x.fp32();
  const Matrix out = y.fp32();
  const PackedKernel& kernel = packed_kernel_for(type_);
  const PackedLayout layout(outputs_, inputs_, type_);
  const std::pair<Index, Index> size = choose_packed_block(kernel, layout, type_, y.rows(), y.columns());
  const Index height = size.first, width = size.second, down = divide_up(y.rows(), height);
  const Index workspace =
      (round_up(height, kernel.tile_rows) + 4) * (layout.chunks * kernel.chunk_size + line_words);
  // Blocks are numbered down the columns, so that a thread's blocks share their part of W.
  for_each_range(down * divide_up(y.columns(), width), 1, [&](Index block, Index) {
    const RowRange rows{block % down * height, std::min(height, y.rows() - block % down * height)};
    const Index column = block / down * width;
    kernel.multiply({rows.of(in), rows.of(out).columns(column, std::min(width, y.columns() - column)), write,
                     reinterpret_cast<const float*>(values_.span().raw()), layout, first_output + column},
                    panel_workspace(workspace));
  });
}

// Without VNNI, a product in fp32 costs twice one in int8. So this is as fast if half the inputs are zeros,
// as in a new network, and in a trained one far more are.
std::unique_ptr<SparseInputWeight> pack_for_sparse_inputs(ConstMatrix weight, ComputeType type) {
  const PackedKernels& set = *instruction_set().packed;
  if (type == ComputeType::float32 || set.multiply_sparse == nullptr) return nullptr;
  return std::make_unique<SparsePanels>(weight, set);
}

#endif

}  // namespace weft
