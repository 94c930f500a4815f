#pragma once

#include <functional>
#include <map>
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

  // Hears about how many bytes are done, and how many there are. It may throw, to give up.
  using Progress = std::function<void(int64_t, int64_t)>;

  Weights(Checkpoint& checkpoint, Device& device, DType dtype);

  bool has(const std::string& name) const { return checkpoint_.has(name); }

  // The parts, one below the other. Neighbours that are stored alike become one matrix.
  ops::Stack stack(const std::vector<Part>& parts, int64_t cols, bool gated = false);
  ops::Matrix table(const Part& part, int64_t cols);  // for look-ups, and for products too
  Tensor vector(const std::vector<Part>& parts);      // float32
  Tensor constants(std::vector<float> values);

  void load(const Progress& progress);

  DType dtype() const { return dtype_; }
  std::string quantization() const;  // the type that holds the most quantised weights; empty if there are none
  int64_t bytes() const { return storage_->bytes(); }
  int64_t parameters() const { return parameters_; }

 private:
  ops::Matrix matrix(std::span<const StoredTensor> parts, bool gated);

  Checkpoint& checkpoint_;
  DType dtype_;
  std::shared_ptr<Storage> storage_;
  std::vector<std::function<void(ops::MatrixWriter&)>> loads_;
  int64_t parameters_ = 0;
  int64_t matrix_weights_ = 0;
  std::map<std::string, int64_t> weights_by_type_;
};

}  // namespace anywarp
