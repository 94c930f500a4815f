#pragma once

#include <map>
#include <vector>

#include "models/shard.h"

namespace anywarp {

namespace ops {
class Collectives;
}  // namespace ops

constexpr int kMaxRanks = 256;

// One stage of a pipeline. The first has the embedding and the head too, so a step leaves it and comes back to it.
struct StageShare {
  int index = 0;
  int count = 1;
  int first = 0;  // of its layers
  int end = INT32_MAX;
  std::vector<int> windows;         // of the whole model's cache groups, so that all stages number them alike
  std::vector<int> tapped_layers;   // whose inputs a draft head reads
  bool returns_logit_rows = false;  // the last stage sends back no others, since nothing would read them
};

// One rank's part of a model. By default, all of it.
struct Sharding {
  Split split(const Axis& axis) const {
    const auto found = shares.find(axis);
    return {axis, found != shares.end() ? found->second : Share{{0, axis.groups}, {0, axis.members}}};
  }

  int rank = 0;  // within its stage
  int ranks = 1;
  std::map<Axis, Share> shares;
  ops::Collectives* collectives = nullptr;  // needed if there are several ranks
  StageShare stage;
};

// Ranks have equally many rows of the output matrix, so the last may overlap the one before it.
Run vocabulary_run(int64_t tokens, int rank, int ranks);

}  // namespace anywarp
