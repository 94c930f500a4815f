// Decides which layers each stage of a pipeline holds.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace anywarp {

// On one rank: of a layer, or of what only the first stage has beside its layers.
struct StageLoad {
  double bytes = 0;       // with a useful cache
  double work = 0;        // for a token, in any unit
  bool may_start = true;  // a stage may begin with this layer
};

struct StageRoom {
  double bytes = 0;
  double speed = 1;  // in any unit
};

struct StageCuts {
  std::vector<int> counts;  // of each stage's layers. Empty if the layers cannot be cut so often
  bool fits = false;
};

// Every stage gets at least one layer. Work follows speed as far as there is room. What fits nowhere is spread in
// proportion to room.
StageCuts cut_stages(std::span<const StageLoad> layers, const StageLoad& ends, std::span<const StageRoom> rooms);

}  // namespace anywarp
