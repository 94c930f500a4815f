#pragma once

#include "formats/checkpoint.h"
#include "formats/gguf/parts.h"

namespace anywarp::gguf {

// The tensors appear as Hugging Face names and arranges them.
std::unique_ptr<Checkpoint> open_checkpoint(std::unique_ptr<Parts> parts, const TensorLayout& layout);

}  // namespace anywarp::gguf
