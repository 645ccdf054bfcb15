// Turns a failed CUDA call into an error that names the step.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace weft {

// `step` completes "the card failed while ...".
void check(cudaError_t status, std::string_view step);

// A fact about the card in use.
int card_attribute(cudaDeviceAttr attribute);

}  // namespace weft
