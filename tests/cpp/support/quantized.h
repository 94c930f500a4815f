#pragma once

#include <random>

#include "ops/gemm/matrix.h"

namespace anywarp::test {

// Any bits are a valid chunk.
CodebookChunk random_chunk(const Codebook& codebook, std::mt19937& generator);

// Every code and sub-scale of the type's range turns up, and weights are about 1 / sqrt(cols), around zero.
QuantRows random_rows(const QuantType& type, int64_t rows, int64_t cols);

void write_rows(const ops::Matrix& matrix, const QuantRows& stored);

}  // namespace anywarp::test
