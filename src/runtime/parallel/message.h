#pragma once

#include "ops/batch.h"

namespace anywarp {

// What a stage's first rank tells its other ranks, and the next stage.
struct RankMessage {
  enum Kind { kStep, kLayers, kHead, kHeartbeat, kShutdown };  // a pipeline's step has kLayers and then kHead

  bool has_work() const { return kind != kHeartbeat && kind != kShutdown; }

  // Only the sizes, positions, pages and state rows of the items are sent. The other ranks never see a token, and do
  // not sample.
  std::vector<int32_t> encode() const;
  static RankMessage decode(std::span<const int32_t> words);

  Kind kind = kHeartbeat;
  bool replayed = false;  // the step runs as a graph
  std::vector<ops::BatchItem> items;
  float seconds = 0;  // that the stages so far have worked on it
};

}  // namespace anywarp
