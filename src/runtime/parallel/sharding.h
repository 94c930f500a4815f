#pragma once

#include <map>

#include "models/shard.h"

namespace anywarp {

namespace ops {
class Collectives;
}  // namespace ops

constexpr int kMaxRanks = 256;

// One rank's part of a model. By default, all of it.
struct Sharding {
  Split split(const Axis& axis) const {
    const auto found = shares.find(axis);
    return {axis, found != shares.end() ? found->second : Share{{0, axis.groups}, {0, axis.members}}};
  }

  int rank = 0;
  int ranks = 1;
  std::map<Axis, Share> shares;
  ops::Collectives* collectives = nullptr;  // needed if there are several ranks
};

// Ranks have equally many rows of the output matrix, so the last may overlap the one before it.
Run vocabulary_run(int64_t tokens, int rank, int ranks);

}  // namespace anywarp
