#pragma once

#include "models/layers/basic.h"
#include "runtime/stages.h"

namespace anywarp {

// Stands for the output head in an embedder or a reranker. It gives float32 [batch.logit_rows, hidden]: a row for each
// text that ends in this step. The little that is left to do is done on the host, by PooledOutput.
class PoolingStage final : public Stage {
 public:
  // What turns a row into a reranker's logit.
  struct Score {
    std::vector<float> weights;
    float bias = 0;
  };

  PoolingStage(const Model& model, ModelBuilder& builder);

  Tensor forward(const Pass& pass, Tensor hidden) const override;

  const PoolingSpec& spec() const { return spec_; }
  int width() const { return width_; }
  Score read_score() const;  // of a reranker, from the checkpoint

 private:
  PoolingSpec spec_;
  int width_;
  std::optional<RmsNorm> norm_;  // a decoder's last
  std::unique_ptr<Operation> pooler_;
  std::optional<Slice> score_rows_;  // one, or a second that is subtracted
  std::optional<Slice> score_bias_;
};

}  // namespace anywarp
