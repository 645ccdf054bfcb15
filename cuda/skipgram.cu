// Skip-gram and CBOW on the GPU. A warp owns a chunk, and trains it in steps of one tile of 16 inputs X. It
// takes the step's target rows T 16 at a time:
//
//   G = mask (labels - sigmoid(T X'))      X += rate G' T      T += rate G X
//
// The tensor cores make the masked pairs cheap, so the bound is L2's rate of loads and atomic adds of rows.
// Most rows are negative samples. So the warps of a block, which are in different parts of the text, step
// together and share theirs: the block loads each once, and adds one summed gradient to it.
#include "backend/skipgram.h"

#include <algorithm>

#include "skipgram_text.h"

namespace weft {
namespace {

constexpr int sharing_warps = 4, max_block_threads = sharing_warps * warp_size;

struct Launch {
  SkipgramTask task;
  SharedTable input, output;
  DeviceSpan<const Chunk> chunks;
  std::uint64_t key;
  int width;                  // of a tile
  SentenceBuffer* sentences;  // for each warp
  __half* tiles;              // for each warp, unless they fit in shared memory
};

struct Totals {
  double loss;
  unsigned long long predictions, decisions, chunks_taken;
};
__device__ Totals totals;

// How a target meets a warp's inputs.
struct Pairing {
  std::uint16_t inputs;  // a mask
  std::int16_t sign;     // as for logistic_loss
};

// A warp's part of shared memory. The arrays have an entry for each warp's tile of targets.
struct WarpMemory {
  SquareTile errors[sharing_warps];  // the scores, and then G
  Pairing pairings[sharing_warps][tile_size];
  Prediction predictions[warp_size];
  int prediction_count;
  float rate;
};

constexpr int tiles_per_warp = 3;  // inputs, targets, and the inputs' gradients

class WarpTrainer {
 public:
  __device__ WarpTrainer(const Launch& launch, WarpMemory* shared, RowTile tiles)
      : task_(launch.task),
        key_(launch.key),
        words_(launch.input, launch.task),
        output_(launch.output),
        text_(launch.task, launch.key, launch.chunks, totals.chunks_taken, launch.sentences[warp_index()]),
        shared_(shared),
        own_(shared[warp()]),
        inputs_(tiles),
        targets_(tiles[warps()]),
        gradients_(tiles[2 * warps() + warp()]) {}

  __device__ __forceinline__ void train() {
    inputs_[warp()].clear();  // the padding must be 0, and masked rows finite
    targets_[warp()].clear();
    for (;;) {
      const Prediction own = text_.next();
      const WarpMemory& leader = publish(own);
      if (leader.prediction_count == 0) break;
      predictions_ += __popc(own.inputs);
      const Id word = task_.cbow ? no_row : word_in_use(own.inputs, text_.first());
      if (task_.cbow) {
        average_contexts();
      } else {
        words_.gather(word, inputs_[warp()]);
      }
      gradients_.clear();
      train_own_targets(own);
      if (warps() > 1) train_shared_negatives(leader);
      if (task_.cbow) {
        update_contexts();
      } else {
        words_.scatter(word, text_.rate(), gradients_);
      }
    }
    atomicAdd(&totals.loss, loss_);
    atomicAdd(&totals.predictions, predictions_);
    atomicAdd(&totals.decisions, decisions_);
  }

 private:
  __device__ static int warps() { return blockDim.x / warp_size; }

  // Shows the step to the block, and returns the warp that has the most predictions.
  __device__ const WarpMemory& publish(Prediction own) {
    __syncwarp();
    own_.predictions[lane()] = own;
    const int count = __popc(__ballot_sync(full_mask, own.inputs != 0));
    if (lane() == 0) {
      own_.prediction_count = count;
      own_.rate = text_.rate();
    }
    __syncthreads();
    int leader = 0;
    for (int other = 1; other < warps(); ++other) {
      if (shared_[other].prediction_count > shared_[leader].prediction_count) leader = other;
    }
    return shared_[leader];
  }

  // This lane's of the 16 words from `first` on, if some lane's mask has it.
  __device__ Id word_in_use(unsigned mask, int first) const {
    const unsigned in_use = warp_reduce(mask, [](unsigned a, unsigned b) { return a | b; });
    return (in_use >> lane() & 1) != 0 ? text_.word_at(first + lane()) : no_row;
  }

  // Each centre word and its Huffman path, and in a block of one warp its negative samples too.
  __device__ __forceinline__ void train_own_targets(Prediction own) {
    const int shared_targets = warps() > 1 ? task_.negative : 0;
    const WarpItems all(own.inputs != 0 ? Targets(task_, key_, own.centre, 0).size() - shared_targets : 0);
    const int count = all.items_in(warp_size);
    for (int first = 0; first < count; first += tile_size) {
      const WarpItems::Place place = all.find(first + lane());
      const Prediction of = own_.predictions[place.lane];
      const bool is_listed = lane() < min(tile_size, count - first);
      const Target target = is_listed ? Targets(task_, key_, of.centre, of.group)[place.number] : Target();
      if (lane() < tile_size) own_.pairings[warp()][lane()] = pair(target, of);
      train_targets<1>(target.row(), text_.rate());
    }
  }

  // Prediction i of every warp takes the negative samples of the leader's prediction i.
  __device__ __forceinline__ void train_shared_negatives(const WarpMemory& leader) {
    const int count = leader.prediction_count * task_.negative;
    const float rate = leader.rate;
    for (int first = 0; first < count; first += sharing_warps * tile_size) {
      const int number = first + warp() * tile_size + lane();
      const int i = min(number, count - 1) / task_.negative;
      const Prediction of = leader.predictions[i];
      const Id row =
          lane() < tile_size && number < count
              ? Targets(task_, key_, of.centre, of.group).draw_negative(number - i * task_.negative)
              : no_row;
      for (int other = 0; other < sharing_warps && lane() < tile_size; ++other) {
        const Prediction theirs = shared_[other].predictions[i];
        shared_[other].pairings[warp()][lane()] =
            pair(row == theirs.centre.word ? Target() : Target(row, false), theirs);
      }
      train_targets<sharing_warps>(row, rate);
    }
  }

  __device__ static Pairing pair(Target target, Prediction with) {
    return {static_cast<std::uint16_t>(target.exists() ? with.inputs : 0),
            static_cast<std::int16_t>(target.label() ? 1 : -1)};
  }

  // Each of `count` warps brings a tile of targets, and all their inputs meet all the targets. The inputs'
  // gradients wait for the end of the step, but the scores take in those so far.
  template <int count>
  __device__ __forceinline__ void train_targets(int own_row, float rate) {
    const auto synchronise = [] { count == 1 ? __syncwarp() : __syncthreads(); };
    const int first = count == 1 ? warp() : 0;
    const float cap = output_.cap(own_row);
    output_.gather(own_row, targets_[warp()]);
    synchronise();
    multiply_rows<count>(targets_[first], inputs_[warp()], text_.rate(), gradients_, own_.errors + first);
#pragma unroll 1
    for (int i = first; i < first + count; ++i)
      find_errors(own_.errors[i].own_part(), own_.pairings[i][SquareTile::own_row()]);
    combine_rows<count, wmma::col_major>([&](int i) { return own_.errors[first + i].values(); },
                                         targets_[first], gradients_, Write::accumulate);
    synchronise();
    combine_rows<count, wmma::row_major>([&](int i) { return shared_[first + i].errors[warp()].values(); },
                                         inputs_[first], targets_[warp()], Write::overwrite);
    const std::uint32_t random = quick_bits(key_ + thread_index(), rounds_++);
    output_.scatter(own_row, thinned_rate(rate, cap, random), targets_[warp()]);
    __syncwarp();
  }

  __device__ void find_errors(SquareTile::Part& scores, Pairing pairing) {
    const unsigned inputs = pairing.inputs >> SquareTile::own_column(0) & 0xFF;
    SquareTile::Part part = scores;
    float loss = 0;
#pragma unroll
    for (int i = 0; i < SquareTile::per_lane; ++i) {
      const float sign = (inputs >> i & 1) != 0 ? static_cast<float>(pairing.sign) : 0;
      const float score = sign != 0 ? __half2float(part.values[i]) : 0;  // a masked one may be infinite
      const LogisticLoss<float> logistic = logistic_loss(score, sign);
      part.values[i] = __float2half(logistic.error);
      loss += logistic.loss;
    }
    scores = part;
    loss_ += loss;
    decisions_ += __popc(inputs);
  }

  // CBOW's inputs are a matmul too, of a band matrix and the words within reach.
  __device__ __forceinline__ void average_contexts() {
    const Context context = text_.context_at(text_.first() + SquareTile::own_row());
    Index rows = words_.have_ngrams() ? 0 : context.count;
    for (int i = 0; i < context.count && words_.have_ngrams(); ++i)
      rows += words_.parts_of(text_.word_at(context[i])).size();
    inputs_[warp()].clear();
    for (int first = text_.reach_begin(); first < text_.reach_end(); first += tile_size) {
      words_.gather(set_band(context, first, divide(1, static_cast<float>(rows))), targets_[warp()]);
      combine_rows<1, wmma::row_major>([&](int) { return own_.errors[warp()].values(); }, targets_[warp()],
                                       inputs_[warp()], Write::accumulate);
    }
  }

  __device__ __forceinline__ void update_contexts() {
    const Context context = text_.context_at(text_.first() + SquareTile::own_row());
    for (int first = text_.reach_begin(); first < text_.reach_end(); first += tile_size) {
      const Id word = set_band(context, first, 1);
      combine_rows<1, wmma::col_major>([&](int) { return own_.errors[warp()].values(); }, gradients_,
                                       targets_[warp()], Write::overwrite);
      words_.scatter(word, text_.rate(), targets_[warp()]);
    }
  }

  // Row i gets the weight for those of the 16 words from `first` on that are in the context of centre i.
  // Returns this lane's word, if any centre has it.
  __device__ Id set_band(Context context, int first, float weight) {
    const unsigned mask = mask_of(context, first);
    SquareTile::Part part;
#pragma unroll
    for (int i = 0; i < SquareTile::per_lane; ++i)
      part.values[i] = __float2half((mask >> SquareTile::own_column(i) & 1) != 0 ? weight : 0);
    own_.errors[warp()].own_part() = part;
    return word_in_use(mask, first);
  }

  const SkipgramTask& task_;
  const std::uint64_t key_;
  const InputWords words_;
  const SharedTable& output_;
  TileReader text_;
  WarpMemory* const shared_;
  WarpMemory& own_;
  const RowTile inputs_, targets_;  // of each warp; a tile of targets ends as their gradients
  const RowTile gradients_;         // of this warp's inputs
  std::uint32_t rounds_ = 0;
  double loss_ = 0;
  unsigned long long predictions_ = 0, decisions_ = 0;
};

template <bool tiles_are_shared>
__global__ __launch_bounds__(max_block_threads, 3) void train_chunks(const __grid_constant__ Launch launch) {
  extern __shared__ WarpMemory memory[];
  const int warps = blockDim.x / warp_size;
  __half* const tiles = tiles_are_shared ? reinterpret_cast<__half*>(memory + warps)
                                         : launch.tiles + RowTile::values_in(launch.width) * tiles_per_warp *
                                                              warps * blockIdx.x;
  WarpTrainer(launch, memory, {tiles, launch.width}).train();
}

// The more warps run, the staler are the rows that they read, and the lower the caps. A small text or
// vocabulary bears fewer, and far fewer with a wide window: that limit is fitted to where the vectors stop
// improving.
Index most_warps(const SkipgramTask& task) {
  constexpr Index ids_per_warp = 2048, words_per_warp = 2, widest = 12, enough_for_any_window = 128;
  const Index ids = std::max(task.epoch_size, task.text.size());
  const Index window = task.window == whole_sentence ? widest : std::min<Index>(task.window, widest);
  const Index for_window = std::max(enough_for_any_window, ids / (4 * window * window * window * window));
  return std::max<Index>(1, std::min({for_window, ids / ids_per_warp, task.keep.size() / words_per_warp}));
}

// Warps share negative samples only where many run. Where shared memory holds the tiles of only two or three
// warps, each runs alone: on an H100 that is faster than sharing, with tiles in global memory. Still longer
// rows do go there, as do those with character n-grams, which need more warps to hide their latency.
struct Plan {
  Plan(const SkipgramTask& task, int width) {
    constexpr Index fewest_sharing_blocks = 8, most_global_values = 1 << 27;
    const Index values = tiles_per_warp * RowTile::values_in(width);
    const Index most = std::min(most_warps(task), divide_up(most_global_values, values));
    const Index with_tiles = sizeof(WarpMemory) + values * sizeof(__half);
    const Index warps_that_fit = gpu_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) / with_tiles;
    const bool tiles_fit = warps_that_fit >= (task.parts.size() > 0 ? sharing_warps : 2);
    const bool can_share = !tiles_fit || warps_that_fit >= sharing_warps;
    warps_per_block =
        can_share && task.negative > 0 && most >= fewest_sharing_blocks * sharing_warps ? sharing_warps : 1;

    kernel = tiles_fit ? train_chunks<true> : train_chunks<false>;
    shared_bytes = static_cast<int>(warps_per_block * (tiles_fit ? with_tiles : sizeof(WarpMemory)));
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "starting to train");
    int per_multiprocessor = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel,
                                                        warps_per_block * warp_size, shared_bytes),
          "computing the occupancy");
    blocks = std::min<Index>(most / warps_per_block,
                             per_multiprocessor * gpu_attribute(cudaDevAttrMultiProcessorCount));
    global_values = tiles_fit ? 0 : warps() * values;
  }

  int warps() const { return blocks * warps_per_block; }

  void (*kernel)(Launch);
  int blocks, warps_per_block, shared_bytes;
  Index global_values;  // of the tiles that do not fit in shared memory
};

// How many centre words' updates of a table a warp holds at a time.
float input_updates_in_flight(const SkipgramTask& task) {
  constexpr int most_per_step = 12;
  const int centres_met =
      task.window == whole_sentence ? most_per_step : std::min(task.window, most_per_step) + 1;
  return static_cast<float>(tile_size * centres_met);
}

float output_updates_in_flight(const SkipgramTask& task, const Plan& plan) {
  const float targets_per_centre = 1 + static_cast<float>(task.paths.size()) / task.keep.size() +
                                   static_cast<float>(task.negative) / plan.warps_per_block;
  return std::max(2.0F, tile_size / targets_per_centre);
}

__global__ void compute_row_deltas(ReplicaSync op) {
  const Index i = warp_index();
  if (i >= op.rows.size()) return;
  const Id row = op.rows.raw()[i];
  for (Index column = lane(); column < op.table.columns(); column += warp_size)
    op.deltas.raw(i)[column] = op.table.raw(row)[column] - op.synced.raw(row)[column];
}

__global__ void apply_row_deltas(ReplicaSync op, ConstVector movements, float rate, int copies) {
  const Index i = warp_index();
  if (i >= op.rows.size()) return;
  const Id row = op.rows.raw()[i];
  const float share = delta_scale(rate * movements.raw()[i], copies);
  for (Index column = lane(); column < op.table.columns(); column += warp_size)
    op.table.raw(row)[column] = op.synced.raw(row)[column] += share * op.deltas.raw(i)[column];
}

}  // namespace

// A thousand warps would wait for one that has a long chunk at the very end.
SkipgramBatching skipgram_batching() {
  return {.ids_per_chunk = 512, .chunks_per_call = 1 << 18, .longest_last_chunk = 768, .pairs_per_id = 16};
}

SkipgramStats train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key) {
  const auto width = static_cast<int>(round_up(task.input.columns(), RowTile::width_multiple));
  const Plan plan(task, width);
  // The learning rates of all concurrent updates of one row may add up to about 1.
  const SharedTable input(task.input, task.input_spacing, 1 / (plan.warps() * input_updates_in_flight(task)));
  const SharedTable output(task.output, task.output_spacing,
                           1 / (plan.warps() * output_updates_in_flight(task, plan)));

  static Buffer<SentenceBuffer> sentences;
  static Buffer<__half> tiles;
  if (sentences.size() < plan.warps()) sentences = {plan.warps(), "the sentences being trained"};
  if (tiles.size() < plan.global_values) tiles = {plan.global_values, "the rows being trained"};
  Totals sums{};
  check(cudaMemcpyToSymbol(totals, &sums, sizeof sums), "starting to train");
  plan.kernel<<<plan.blocks, plan.warps_per_block * warp_size, plan.shared_bytes>>>(
      {task, input, output, chunks, key, width, sentences.span().raw(), tiles.span().raw()});
  check(cudaGetLastError(), "starting to train");
  // A blocking cudaMemcpy would stall the background upload of the next text.
  check(cudaStreamSynchronize(nullptr), "training word vectors");
  check(cudaMemcpyFromSymbol(&sums, totals, sizeof sums), "training word vectors");
  return {sums.loss, static_cast<Index>(sums.predictions), static_cast<Index>(sums.decisions)};
}

void compute_deltas(const ReplicaSync& op) {
  launch_warps("synchronising the replicas", compute_row_deltas, op.rows.size(), op);
}

void apply_deltas(const ReplicaSync& op, ConstVector movements, float rate, int copies) {
  launch_warps("synchronising the replicas", apply_row_deltas, op.rows.size(), op, movements, rate, copies);
}

}  // namespace weft
