// The CPU kernels, compiled once for each instruction set. All but the table has internal linkage: if two of
// these objects shared a weak symbol, the linker could hand AVX-512 code to a CPU without it.
#include "cpu/kernels.h"
#include "cpu/kernels/skipgram.h"

namespace weft {

const Kernels WEFT_KERNELS = {
    .skipgram = run_skipgram_steps,
};

}  // namespace weft
