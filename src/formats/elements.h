// What the checkpoints of all formats share: from stored elements to the type that a reader wants.
#pragma once

#include <functional>
#include <map>

#include "formats/checkpoint.h"
#include "formats/input_file.h"

namespace anywarp {

// The type with the most elements.
DType commonest(const std::map<DType, int64_t>& elements);

// Each throws unless the tensor has that range. check_rows() also wants it quantised.
void check_elements(const StoredTensor& tensor, int64_t first, int64_t count);
void check_rows(const StoredTensor& tensor, int64_t first, int64_t count);

// Throws unless all are finite.
void check_scales(std::span<const float> scales, const std::string& tensor, const InputFile& file);

// The work of Checkpoint::integers(), for a tensor of int32 or int64 that lies at byte `offset`.
std::vector<int64_t> read_integers(const StoredTensor& tensor, const InputFile& file, int64_t offset, int64_t limit);

// The three below do the work of Checkpoint::read().

// Of `count` elements of tensor.dtype that lie at byte `offset`.
void read_floats(const StoredTensor& tensor, const InputFile& file, int64_t offset, int64_t count, void* out,
                 DType dtype);

// Of a matrix whose rows [first, first + count) `unpack` writes to `out`.
using RowUnpacker = std::function<void(int64_t first, int64_t count, float* out)>;
void read_unpacked(const StoredTensor& tensor, const RowUnpacker& unpack, int64_t first, int64_t count, void* out,
                   DType dtype);

// Of a tensor that has `quant`.
void read_dequantized(const Checkpoint& checkpoint, const StoredTensor& tensor, int64_t first, int64_t count, void* out,
                      DType dtype);

}  // namespace anywarp
