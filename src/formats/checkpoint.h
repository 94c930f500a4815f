// A model's settings and weights, checked and ready to read.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/quant.h"
#include "core/system.h"
#include "formats/model_config.h"

namespace anywarp {

struct StoredTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::optional<QuantType> quant;  // of a matrix that read_quantized() can give; `dtype` then means nothing
  // Column i of what read_quantized() gives is the matrix's column column_order[i]. Empty if they are in order.
  std::vector<int32_t> column_order;
};

class Checkpoint {
 public:
  virtual ~Checkpoint() = default;

  virtual const ModelConfig& config() const = 0;
  virtual const fs::path& folder() const = 0;

  // The type that most of the weights are stored in.
  virtual DType dtype() const = 0;

  // Whether an optional tensor is stored. Random weights have none.
  virtual bool has(const std::string& name) const = 0;

  // Throws if the tensor is missing or has another shape.
  virtual StoredTensor expect(const std::string& name, const std::vector<int64_t>& shape) = 0;

  // Throws if a stored tensor that could change the result was never expected.
  virtual void check_all_used() const = 0;

  // Copies `count` elements from element `first` on, as `dtype`. Safe from many threads; holds no memory afterwards.
  // Throws if a value is too large for `dtype`.
  virtual void read(const StoredTensor& tensor, int64_t first, int64_t count, void* out, DType dtype) const = 0;

  // Reshapes `out` and fills it with rows [first, first + count) of a tensor that has `quant`. Safe from many threads.
  virtual void read_quantized(const StoredTensor& tensor, int64_t /*first*/, int64_t /*count*/,
                              QuantRows& /*out*/) const {
    throw Error(Status::kInternal, "The tensor {} is not quantised.", tensor.name);
  }
};

// `path` is a Hugging Face folder or a file in one. Everything cheap is checked here, before any weight is read.
// A model type outside `model_types` is refused before its other settings are looked at.
std::unique_ptr<Checkpoint> open_checkpoint(const fs::path& path, std::span<const std::string> model_types);

// Seeded random weights of a sane scale for the config at `path`: a folder, or a lone file of any name.
std::unique_ptr<Checkpoint> random_checkpoint(const fs::path& path, std::span<const std::string> model_types);

}  // namespace anywarp
