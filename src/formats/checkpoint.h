// A model's weights, checked and ready to read.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/cache_format.h"
#include "core/dtype.h"
#include "core/error.h"
#include "core/quant.h"
#include "core/system.h"
#include "formats/limits.h"
#include "formats/tensor_layout.h"

namespace anywarp {

struct StoredTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::optional<QuantType> quant;  // of a matrix that read_quantized() can give; `dtype` then means nothing
  // Column i of what read_quantized() gives is the matrix's column column_order[i]. Empty if they are in order.
  std::vector<int32_t> column_order;
};

// What an attention layer's keys and values are divided by before they are rounded to 8 bits. 0: not known.
struct CacheScales {
  float key = 0;
  float value = 0;
};

class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const fs::path& folder() const = 0;

  // The type for the cache and for dense matrices: the one that most unquantised weights are stored in, or bfloat16
  // for a quantised GGUF.
  virtual DType dtype() const = 0;

  // Whether an optional tensor is stored. Random weights have none.
  virtual bool has(const std::string& name) const = 0;

  // Throws if the tensor is missing or has another shape.
  virtual StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) = 0;

  // Expects and reads a small tensor of integers. Throws unless each lies in [0, limit).
  virtual std::vector<int64_t> integers(const std::string& name, const std::vector<int64_t>& /*shape*/,
                                        int64_t /*limit*/) {
    throw Error(Status::kInternal, "The tensor {} cannot be read as integers.", name);
  }

  // Throws if a stored tensor that could change the result was never expected.
  virtual void check_all_used() const = 0;

  // Copies `count` elements from element `first` on, as `dtype`. Safe from many threads; holds no memory afterwards.
  // Throws if a value is too large for `dtype`. A quantised tensor comes dequantised, its columns in their true order.
  virtual void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const = 0;

  // Reshapes `out` and fills it with rows [first, first + count) of a tensor that has `quant`. Safe from many threads.
  virtual void read_quantized(const StoredTensor& tensor, int64_t /*first*/, int64_t /*count*/,
                              QuantRows& /*out*/) const {
    throw Error(Status::kInternal, "The tensor {} is not quantised.", tensor.name);
  }

  // The same for at least those columns, which are whole blocks. Returns the first column that `out` has.
  virtual int64_t read_quantized_columns(const StoredTensor& tensor, int64_t first, int64_t count,
                                         int64_t /*first_column*/, int64_t /*columns*/, QuantRows& out) const {
    read_quantized(tensor, first, count, out);
    return 0;
  }

  // The scales that the model was calibrated with for a cache of that format, such as of "model.layers.0.self_attn".
  virtual CacheScales cache_scales(const std::string& /*module*/, CacheFormat /*format*/) const { return {}; }

  // Both are empty unless the model is a GGUF: its first part, and a JSON object of its keys under "tokenizer." and
  // "general.".
  virtual fs::path file() const { return {}; }
  virtual std::string metadata_json() const { return {}; }
};

// Seeded random weights of a sane scale, for any tensor that is asked for.
std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& folder, DType dtype);

}  // namespace anywarp
