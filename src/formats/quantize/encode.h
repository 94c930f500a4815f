#pragma once

#include "core/quant.h"

namespace anywarp::gguf {

// The reverse of decode_rows(), for the types that a mix uses. `blocks` may have any alignment.
void encode_rows(const QuantRows& rows, void* blocks);

}  // namespace anywarp::gguf
