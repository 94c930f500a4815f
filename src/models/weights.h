#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "ops/matrix.h"

namespace anywarp {

// A model's weights. Declaring one checks it against the checkpoint and gives it a place; nothing is allocated or
// read until load().
class Weights {
 public:
  struct Part {
    std::string name;
    int64_t rows;
  };

  // Hears bytes done and bytes in all. It may throw, to give up.
  using Progress = std::function<void(int64_t, int64_t)>;

  Weights(Checkpoint& checkpoint, Device& device, DType dtype);

  bool has(const std::string& name) const { return checkpoint_.has(name); }

  // The parts, one below the other.
  ops::Matrix matrix(const std::vector<Part>& parts, int64_t cols, bool gated = false);
  Tensor vector(const std::vector<Part>& parts);  // float32
  Tensor constants(std::vector<float> values);

  void load(const Progress& progress);

  DType dtype() const { return dtype_; }
  int64_t bytes() const { return storage_->bytes(); }
  int64_t parameters() const { return parameters_; }

 private:
  Checkpoint& checkpoint_;
  DType dtype_;
  std::shared_ptr<Storage> storage_;
  std::vector<std::function<void(ops::MatrixWriter&)>> loads_;
  int64_t parameters_ = 0;
  int64_t matrix_bytes_ = 0;
};

}  // namespace anywarp
