// The blocks of GGUF's IQ1, IQ2 and IQ3 types. Each function reads one, fills its 8 chunks and returns its scale.
#pragma once

#include "core/codebook.h"

namespace anywarp::gguf {

float decode_iq1_s(const uint8_t* in, CodebookChunk* out);
float decode_iq1_m(const uint8_t* in, CodebookChunk* out);
float decode_iq2_xxs(const uint8_t* in, CodebookChunk* out);
float decode_iq2_xs(const uint8_t* in, CodebookChunk* out);
float decode_iq2_s(const uint8_t* in, CodebookChunk* out);
float decode_iq3_xxs(const uint8_t* in, CodebookChunk* out);
float decode_iq3_s(const uint8_t* in, CodebookChunk* out);

}  // namespace anywarp::gguf
