// Packs the tensors of a Hugging Face folder for the Transformer.
#pragma once

#include "models/pretrained/folder.h"
#include "models/seq2seq/transformer/packed.h"

namespace weft {

// Throws, with the size that it needs, unless the model fits in what is left on the device.
void require_memory_for(const PretrainedFolder& folder, ComputeType precision);

// The tensors must be mapped. The embedding stays in its file, and the result keeps that mapped.
std::shared_ptr<const PackedTransformer> pack_pretrained(const PretrainedFolder& folder,
                                                         ComputeType precision);

}  // namespace weft
