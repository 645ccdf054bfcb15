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

double knob(const char* name, double value) { const char* t = getenv(name); return t ? atof(t) : value; }

struct Launch {
  SkipgramTask task;
  SharedTable input, output;
  DeviceSpan<const Chunk> chunks;
  std::uint64_t key;
  bool pf;
};

struct Totals {
  double loss;
  unsigned long long predictions, decisions, chunks_taken;
};
__device__ Totals totals;

struct TeamMemory {
  SentenceMemory sentence;
  TileMemory tile;
  Index chunk;
};

template <bool cbow, class Inputs>
class Team {
 public:
  __device__ Team(const Launch& launch, TeamMemory& shared, Chunk chunk)
      : launch_(launch), task_(launch.task), shared_(shared), chunk_(chunk) {}

  __device__ void train() {
    while (taken_ < chunk_.size) {
      gather_sentence();
      if (length_ > 1) train_sentence();
    }
    const float loss = warp_sum(tally_.loss), decisions = warp_sum(tally_.decisions);
    if (threadIdx.x > 0) return;
    atomicAdd(&totals.loss, loss);
    atomicAdd(&totals.predictions, predictions_);
    atomicAdd(&totals.decisions, llrintf(decisions));
  }

 private:
  // Subsamples the next sentence, 32 words at a time. Every warp does the same sums, and the first writes.
  __device__ void gather_sentence() {
    __syncthreads();
    length_ = 0;
    for (unsigned closers = 0; closers == 0;) {
      Centre centre{};
      const int at = taken_ + lane();
      const bool is_kept = at < chunk_.size && draw_centre(task_, launch_.key, chunk_.begin + at, centre) && centre.word != 0;
      const float spacing = launch_.input.spacing(centre.word);
      const unsigned kept = __ballot_sync(whole_warp, is_kept);
      const int place = length_ + __popc(kept & ((1U << lane()) - 1));
      closers = __ballot_sync(whole_warp, centre.word == 0 || (is_kept && place == longest_sentence - 1));
      const int lanes_used = closers == 0 ? warp_size : __ffs(closers);
      if (is_kept && lane() < lanes_used && warp() == 0) {
        shared_.sentence.words[place] = centre;
        shared_.sentence.spacings[place] = spacing;
      }
      length_ += __popc(kept << (warp_size - lanes_used));
      taken_ += lanes_used;
    }
    __syncthreads();
  }

  __device__ void train_sentence() {
    Inputs inputs(launch_.input, shared_.sentence, length_, task_.window, chunk_.rate);
    for (int first = 0; first < length_; first += tile_inputs) {
      // Drawing takes two trips to memory, so the warp draws the first tile of five centres at once.
      const RatedTarget drawn = draw_target(min(first + lane() / tile_targets, length_ - 1), 0, 0);
      if (launch_.pf && warp() == 0 && lane() >= 6 && lane() < 30 && first + lane() / 6 < length_ && drawn.target.exists()) launch_.output.prefetch(drawn.target.row());
#pragma unroll 1
      for (int place = first; place < min(first + tile_inputs, length_); ++place) {
        inputs.move_to(place);
        train_centre(inputs, place, from_lane(drawn, (place - first) * tile_targets + lane() % tile_targets));
      }
    }
    inputs.finish();
  }

  __device__ void train_centre(Inputs& inputs, int place, RatedTarget own) {
    const Centre centre = shared_.sentence.words[place];
    const Context context = context_of(task_, centre, place, length_);
    const int targets = Targets(task_, launch_.key, centre, 0).size();
    predictions_ += cbow ? 1 : context.count;
#pragma unroll 1
    for (int group = 0; group < context.groups(cbow); ++group) {
#pragma unroll 1
      for (int first = 0; first < targets; first += tile_targets) {
        if (group > 0 || first > 0) own = draw_target(place, group, first);
        Tile<cbow, Inputs>(inputs, launch_.output, own, shared_.tile).train(context.group(cbow, group), tally_);
      }
    }
  }

  // This lane's target in the tile that begins with target number `first`.
  __device__ RatedTarget draw_target(int place, int group, int first) const {
    const Targets targets(task_, launch_.key, shared_.sentence.words[place], group);
    const int number = first + lane() % tile_targets;
    const Target target = number < targets.size() ? targets[number] : Target();
    return {target, launch_.output.capped(chunk_.rate, launch_.output.spacing(max(target.row(), 0)))};
  }

  const Launch& launch_;
  const SkipgramTask& task_;
  TeamMemory& shared_;
  const Chunk chunk_;
  int taken_ = 0, length_ = 0, predictions_ = 0;
  LaneTally tally_;
};

template <bool cbow, class Inputs>
__global__ __launch_bounds__(largest_team, 1) void train_chunks(const __grid_constant__ Launch launch) {
  __shared__ TeamMemory shared;
  for (;;) {
    if (threadIdx.x == 0) shared.chunk = atomicAdd(&totals.chunks_taken, 1);
    __syncthreads();
    if (shared.chunk >= launch.chunks.size()) return;
    Team<cbow, Inputs>(launch, shared, launch.chunks.raw()[shared.chunk]).train();
  }
}

}  // namespace

SkipgramGrain skipgram_grain() { return {.ids_per_chunk = (Index)knob("K_CHUNK", 256), .chunks_per_call = 1 << 18}; }

SkipgramTally train_skipgram(const SkipgramTask& task, DeviceSpan<const Chunk> chunks, std::uint64_t key) {
  const Index quads = divide_up(task.input.columns(), 4);
  const int threads = std::min<Index>(largest_team, round_up(quads, warp_size));
  const Index ring_bytes = RingInputs::bytes_needed(task.window, quads);
  const bool has_ring = knob("K_RING", 1) && task.window != whole_sentence && quads <= threads && ring_bytes <= 36 << 10;
  const auto kernel = task.cbow ? (has_ring ? train_chunks<true, RingInputs> : train_chunks<true, DirectInputs>)
                                : (has_ring ? train_chunks<false, RingInputs> : train_chunks<false, DirectInputs>);
  const size_t dynamic_bytes = has_ring ? ring_bytes : 0;
  int per_multiprocessor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, kernel, threads, dynamic_bytes),
        "planning the training");
  Index teams = std::clamp<Index>(std::min(task.text.size() / (Index)knob("K_IDS", 4096), task.input.rows() / (Index)knob("K_ROWS", 16)), 1,
                                  per_multiprocessor * card_attribute(cudaDevAttrMultiProcessorCount));
  if (knob("K_TEAMS", 0)) teams = std::min<Index>(knob("K_TEAMS", 0), per_multiprocessor * card_attribute(cudaDevAttrMultiProcessorCount));
  static bool said = knob("K_SAY", 0) && fprintf(stderr, "teams %ld ", teams);
  (void)said;
  const float others = std::max(teams - 1.0, 1e-6);

  Totals sums{};
  check(cudaMemcpyToSymbol(totals, &sums, sizeof sums), "starting to train");
  kernel<<<teams, threads, dynamic_bytes>>>({task, {task.input, task.input_spacing, float(knob("K_IN", 0.05) / others)}, {task.output, task.output_spacing, float(knob("K_OUT", 1) / others)}, chunks, key, knob("K_PF", 0) != 0});
  check(cudaGetLastError(), "starting to train");
  check(cudaMemcpyFromSymbol(&sums, totals, sizeof sums), "training word vectors");
  return {sums.loss, static_cast<Index>(sums.predictions), static_cast<Index>(sums.decisions)};
}

}  // namespace weft
