#pragma once

#include <vector>

#include "ops/rows/copy.h"
#include "ops/rows/elementwise.h"

namespace anywarp {

// What a step's images put into the residual stream: float32 [tokens, hidden].
struct ImageRows {
  // Tokens [token, token + count) of the batch have rows [row, row + count) of each plane.
  struct Run {
    int token;
    int row;
    int count;
  };

  // In place of the embeddings of the tokens that hold the images' places.
  void replace_embeddings(const Tensor& stream) const {
    for (const Run& run : runs) ops::copy(stream.rows(run.token, run.count), planes[0].rows(run.row, run.count));
  }

  void add_after_layer(Workspace& workspace, int layer, const Tensor& stream) const {
    if (layer + 1 >= std::ssize(planes)) return;
    for (const Run& run : runs) {
      const Tensor rows = stream.rows(run.token, run.count);
      ops::add(workspace, rows, rows, planes[layer + 1].rows(run.row, run.count));
    }
  }

  std::vector<Run> runs;
  std::vector<Tensor> planes;  // as VisionTower::encode() makes them. Only rank 0 has the first
};

}  // namespace anywarp
