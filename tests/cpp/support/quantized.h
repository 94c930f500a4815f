#pragma once

#include <random>

#include "formats/packed/matrix.h"
#include "ops/gemm/matrix.h"

namespace anywarp::test {

// Any bits are a valid chunk.
CodebookChunk random_chunk(const Codebook& codebook, std::mt19937& generator);

// Every code and sub-scale of the type's range turns up, and weights are about 1 / sqrt(cols), around zero.
// W8A8's and W4A8's, with one scale for a row.
inline QuantType int8_token_type(int bits, int cols) {
  QuantType type = packed::symmetric_integers(bits, cols, DType::kBFloat16);
  type.int8_tokens = true;
  return type;
}

QuantRows random_rows(const QuantType& type, int64_t rows, int64_t cols);

void write_rows(const ops::Matrix& matrix, const QuantRows& stored);

}  // namespace anywarp::test
