// Word-vector training on the card. A team, which is a block with a thread for every four columns, owns a
// chunk: it subsamples each sentence, draws windows and noise, and trains centre after centre, as a CPU
// thread would. The speed comes from a thousand teams doing so at once.
#include "compute/skipgram.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "check.h"
#include "skipgram_tile.h"

namespace weft {
namespace {

double knob(const char* name, double value) {
  const char* t = getenv(name);
  return t ? atof(t) : value;
}

struct Totals {
  double loss;
  unsigned long long predictions, decisions, chunks_taken;
};
__device__ Totals totals;

struct TeamMemory {
  Centre sentence[longest_sentence];
  TileMemory tile;
  Index chunk;
};

// Copies the kept words of the sentence at `position` and moves on to the next. Returns how many there are.
// Every warp does the same sums, so that all know the answer, and the first writes.
__device__ int gather_sentence(const SkipgramTask& task, std::uint64_t key, Index& position, Index end,
                               Centre* sentence) {
  __syncthreads();
  int length = 0;
  for (unsigned closers = 0; closers == 0;) {
    Centre centre{};
    const bool is_kept =
        position + lane() < end && draw_centre(task, key, position + lane(), centre) && centre.word != 0;
    const unsigned kept = __ballot_sync(whole_warp, is_kept);
    const int place = length + __popc(kept & ((1U << lane()) - 1));
    closers = __ballot_sync(whole_warp, centre.word == 0 || (is_kept && place == longest_sentence - 1));
    const int taken = closers == 0 ? warp_size : __ffs(closers);
    if (is_kept && lane() < taken && warp() == 0) sentence[place] = centre;
    length += __popc(kept << (warp_size - taken));
    position += taken;
  }
  __syncthreads();
  return length;
}

template <bool cbow, class Inputs>
__global__ __launch_bounds__(largest_team, 1) void train_chunks(const __grid_constant__ SkipgramTask task,
                                                                DeviceSpan<const Chunk> chunks,
                                                                std::uint64_t key, float input_cap,
                                                                float output_cap) {
  __shared__ TeamMemory shared;
  for (;;) {
    if (threadIdx.x == 0) shared.chunk = atomicAdd(&totals.chunks_taken, 1);
    __syncthreads();
    if (shared.chunk >= chunks.size()) return;
    const Chunk chunk = chunks.raw()[shared.chunk];
    const SharedTable input{task.input, task.input_spacing.raw(), chunk.rate, input_cap};
    const SharedTable output{task.output, task.output_spacing.raw(), chunk.rate, output_cap};

    float loss[1] = {};
    int decisions = 0, predictions = 0;
    for (Index position = chunk.begin, end = position + chunk.size; position < end;) {
      const int length = gather_sentence(task, key, position, end, shared.sentence);
      if (length < 2) continue;
      Inputs inputs(input, shared.sentence, length, task.window);
      for (int place = 0; place < length; ++place) {
        inputs.move_to(place);
        const Centre centre = shared.sentence[place];
        const Context context = context_of(task, centre, place, length);
        predictions += cbow ? 1 : context.count;
        for (int group = 0; group < context.groups(cbow); ++group) {
          const Targets targets(task, key, centre, group);
          for (int first = 0; first < targets.size(); first += tile_targets) {
            const int mine = first + lane() % tile_targets;
            Tile<cbow, Inputs>(inputs, context.group(cbow, group), output,
                               mine < targets.size() ? targets[mine] : Target(), shared.tile)
                .train(loss[0], decisions);
          }
        }
      }
      inputs.finish();
    }

    const float own_decisions[1] = {static_cast<float>(decisions)};
    const float all_loss = sum_each(loss), all_decisions = sum_each(own_decisions);
    if (threadIdx.x == 0) {
      atomicAdd(&totals.loss, all_loss);
      atomicAdd(&totals.predictions, predictions);
      atomicAdd(&totals.decisions, llrintf(all_decisions));
    }
  }
}

}  // namespace

SkipgramGrain skipgram_grain() {
  return {.ids_per_chunk = (Index)knob("K_CHUNK", 256), .chunks_per_call = 1 << 18};
}

SkipgramTally train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key) {
  const int threads = std::min<Index>(largest_team, round_up(divide_up(task.input.columns(), 4), warp_size));
  const Index ring_bytes = RingInputs::bytes_needed(task.window, threads);
  const bool has_ring = knob("K_RING", 1) && task.window != whole_sentence &&
                        4 * threads >= task.input.columns() && ring_bytes <= 36 << 10;
  const auto kernel = task.cbow
                          ? (has_ring ? train_chunks<true, RingInputs> : train_chunks<true, DirectInputs>)
                          : (has_ring ? train_chunks<false, RingInputs> : train_chunks<false, DirectInputs>);
  const size_t dynamic_bytes = has_ring ? ring_bytes : 0;
  int per_multiprocessor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, dynamic_bytes),
        "planning the training");
  Index teams = std::clamp<Index>(
      std::min(task.text.size() / (Index)knob("K_IDS", 4096), task.input.rows() / (Index)knob("K_ROWS", 16)),
      1, per_multiprocessor * card_attribute(cudaDevAttrMultiProcessorCount));
  if (knob("K_TEAMS", 0))
    teams = std::min<Index>(knob("K_TEAMS", 0),
                            per_multiprocessor * card_attribute(cudaDevAttrMultiProcessorCount));
  static bool said = knob("K_SAY", 0) && fprintf(stderr, "teams %ld ", teams);
  (void)said;
  const float others = std::max(teams - 1.0, 1e-6);

  Totals sums{};
  check(cudaMemcpyToSymbol(totals, &sums, sizeof sums), "starting to train");
  kernel<<<teams, threads, dynamic_bytes>>>(task, chunks, key, knob("K_IN", 0.2) / others,
                                            knob("K_OUT", 0.5) / others);
  check(cudaGetLastError(), "starting to train");
  check(cudaMemcpyFromSymbol(&sums, totals, sizeof sums), "training word vectors");
  return {sums.loss, static_cast<Index>(sums.predictions), static_cast<Index>(sums.decisions)};
}

}  // namespace weft
