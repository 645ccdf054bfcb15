// Jobs on single units, on the card. A thread owns one: a step of an LSTM is small, and waits for its slowest
// thread.
#include "compute/units.h"

#include "launch.h"
#include "unit_place.h"

namespace weft {
namespace {

constexpr int threads = 256;

template <class Job>
__global__ void run_units(Job job, unsigned blocks_per_row) {
  const UnitPlace at{blockIdx.x / blocks_per_row,
                     static_cast<int>(blockIdx.x % blocks_per_row * threads + threadIdx.x),
                     static_cast<int>(job.extent().columns())};
  if (at.column < at.width) job(at);
}

// A warp owns a run of a row.
__global__ void draw_runs(Dropout dropout, Ids names, Matrix mask, Index runs) {
  static_assert(MaskRun::draws == warp_size);
  const Index row = thread_index() / warp_size / runs, run = thread_index() / warp_size % runs;
  if (row >= mask.rows()) return;
  float factors[Dropout::band];
  MaskRun::draw(dropout, dropout.key(), names.raw()[row], run, lane(), factors, 1);
#pragma unroll
  for (int i = 0; i < Dropout::band; ++i) {
    const Index column = run * MaskRun::columns + i * MaskRun::draws + lane();
    if (column < mask.columns()) mask.raw(row)[column] = factors[i];
  }
}

}  // namespace

void for_each_unit(const UnitJob& job) {
  std::visit(
      []<class Job>(const Job& typed) {
        const auto across = static_cast<unsigned>(divide_up(typed.extent().columns(), threads));
        launch("computing units", run_units<Job>, typed.extent().rows() * across, threads, typed, across);
      },
      job);
}

void draw_mask(Dropout dropout, Ids names, Matrix mask) {
  const Index runs = divide_up(mask.columns(), MaskRun::columns);
  launch("drawing a dropout mask", draw_runs, divide_up(mask.rows() * runs * warp_size, threads), threads,
         dropout, names, mask, runs);
}

}  // namespace weft
