#pragma once

#include "ops/batch.h"

namespace anywarp {

// What rank 0 tells the other ranks.
struct RankMessage {
  enum Kind { kStep, kHeartbeat, kShutdown };

  // Only the sizes, positions, pages and state rows of the items are sent. The other ranks never see a token, and do
  // not sample.
  std::vector<int32_t> encode() const;
  static RankMessage decode(std::span<const int32_t> words);

  Kind kind = kHeartbeat;
  bool replayed = false;  // the step runs as a graph
  std::vector<ops::BatchItem> items;
};

}  // namespace anywarp
