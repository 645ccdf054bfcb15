// The CPU kernels, compiled once for each instruction set. All but the table has internal linkage: if two of
// these objects shared a weak symbol, the linker could hand AVX-512 code to a CPU without it.
#include "backend/cpu/kernels/analog.h"
#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/transformer.h"

// Word vectors have no double build.
#ifdef WEFT_DOUBLE
constexpr auto run_skipgram_steps = nullptr, average_rows = nullptr, spread_delta = nullptr,
               measure_rows = nullptr, merge_row = nullptr;
#else
#include "backend/cpu/kernels/skipgram.h"
#endif

namespace weft {

const Kernels WEFT_KERNELS = {
    .skipgram = run_skipgram_steps,
    .average_rows = average_rows,
    .spread_delta = spread_delta,
    .measure_rows = measure_rows,
    .merge_row = merge_row,
    .matmul = matmul_kernel,
    .activate = activate_block,
    .activate_backward = activate_block_backward,
    .sum_rows = sum_block_rows,
    .activate_row_sum = activate_row_sum,
    .transformer = transformer_kernels,
    .elementwise = elementwise_kernels(static_cast<const ElementwiseOp*>(nullptr)),
    .draw_mask = draw_mask_row,
    .copy = copy_row,
    .add = add_row,
    .add_and_find_max = add_and_find_max,
    .sum_exp = sum_exp,
    .scale_and_shift = scale_and_shift,
    .sum = sum_row,
    .dot = dot_rows,
    .add_scaled = add_scaled,
    .update = update_slice,
    .drive_inputs = drive_example,
    .sense_outputs = sense_example,
    .draw_trains = draw_trains,
    .send_pulses = send_pulses,
};

}  // namespace weft
