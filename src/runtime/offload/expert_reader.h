#pragma once

#include "formats/slice.h"
#include "ops/moe/expert_cache.h"
#include "ops/moe/experts.h"

namespace anywarp {

// The matrices of a layer's experts in the model's files, by expert.
struct ExpertFiles {
  std::vector<Slice> gate;
  std::vector<Slice> up;
  std::vector<Slice> down;
};

// Fills members of the sets on the CPU from the files, on the CPU's threads. They read pieces of a few hundred
// kilobytes side by side, which keeps a drive's queue full.
ops::ExpertCache::Reader make_expert_reader(ExpertFiles files, const std::vector<ops::Experts::Slice>& slices);

}  // namespace anywarp
