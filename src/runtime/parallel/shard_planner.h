// Decides which heads, widths and experts each rank of a tensor-parallel model holds.
#pragma once

#include "runtime/parallel/sharding.h"

namespace anywarp {

class ShardPlanner {
 public:
  // To be called for every tensor of the whole model.
  void observe(const StoredTensor& tensor, const Extent& rows, const Extent& cols);

  // Throws, naming sizes that work, if the model cannot be split among so many.
  Sharding plan(int rank, int ranks) const;

 private:
  using Shares = std::map<Axis, Share>;  // of one rank

  // A summary of all the tensors that are split along one axis.
  struct Survey {
    bool deals_evenly(int64_t unit, int ranks) const;
    int64_t unit_for(int ranks) const { return deals_evenly(best_unit, ranks) ? best_unit : least_unit; }

    std::vector<std::pair<Extent, double>> sides;  // each kind of side, and the bytes of the tensors that have it
    double bytes = 0;
    Extent columns = 0;               // of the matrices whose columns are cut
    int64_t least_unit = 1;           // quantised columns can be split only at multiples of this
    int64_t best_unit = kQuantChunk;  // a split at multiples of this repeats no scale and pads no row
    bool act_order = false;
  };

  static bool narrows_experts(const Axis& axis, const Survey& survey, int ranks);
  static Share heads_of(const Axis& axis, const Survey& survey, int rank, int ranks);
  std::vector<Shares> deal(int ranks) const;
  std::string obstacle(const std::vector<Shares>& dealt) const;
  void level(std::vector<Shares>& dealt) const;
  double bytes_of(const Shares& shares) const;

  std::map<Axis, Survey> surveys_;
  double uncut_bytes_ = 0;  // in layers
};

}  // namespace anywarp
