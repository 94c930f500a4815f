// GGUF's tensor types. A row is a run of blocks, each holding the codes and scales of a fixed number of columns.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "core/quant.h"

namespace anywarp::gguf {

struct TensorType {
  uint32_t id = 0;  // as the file stores it
  std::string_view name;
  int block_columns = 1;
  int block_bytes = 0;
  std::optional<QuantType> quant;
  DType dtype = DType::kFloat32;  // of the elements, if there is no `quant`

  int64_t row_bytes(int64_t cols) const { return cols / block_columns * block_bytes; }
};

// The types that we read.
std::span<const TensorType> tensor_types();

// Null for a type that we do not read.
const TensorType* find_type(uint32_t id);
const TensorType* find_type(std::string_view name);

// Of any type, whether we read it or not.
std::string type_name(uint32_t id);

// Reshapes `out` and fills it from `blocks`, which may have any alignment. `type` is quantised, and its block divides
// `cols`.
void decode_rows(const TensorType& type, const void* blocks, int64_t rows, int64_t cols, QuantRows& out);

}  // namespace anywarp::gguf
