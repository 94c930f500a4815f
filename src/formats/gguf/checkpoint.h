#pragma once

#include "formats/checkpoint.h"

namespace anywarp::gguf {

// `file` is a GGUF model or any part of one. Its tensors appear as Hugging Face names and arranges them.
std::unique_ptr<Checkpoint> open_checkpoint(const fs::path& file, std::span<const std::string> model_types);

}  // namespace anywarp::gguf
