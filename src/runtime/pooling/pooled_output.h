#pragma once

#include <array>

#include "runtime/pooling/pooling_stage.h"

namespace anywarp {

// Stands for the sampler in an embedder or a reranker. It brings the pooled rows to the host, and there normalises each
// or turns it into a score.
class PooledOutput {
 public:
  PooledOutput(const PoolingStage& stage, Device& device) : stage_(stage), device_(device) {}

  void allocate(int most_rows);

  // Queues the copy of what the stage gave.
  void queue(const Tensor& rows);

  // Of the oldest step in flight, once its work is done. There may be two. An embedding or one score for each row,
  // which is not finite if the row was not.
  std::span<const float> collect();

 private:
  struct Copy {
    std::shared_ptr<std::byte> rows;
    int64_t count = 0;
  };

  float score_of(std::span<const float> row) const;

  const PoolingStage& stage_;
  Device& device_;
  PoolingStage::Score score_;
  std::array<Copy, 2> copies_;
  int64_t queued_ = 0;
  int64_t collected_ = 0;
};

}  // namespace anywarp
