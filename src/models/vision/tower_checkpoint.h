#pragma once

#include <functional>

#include "formats/checkpoint.h"
#include "models/vision/spec.h"

namespace anywarp {

constexpr const char* kPatchMatrixName = "v.patch_embd.weight";
constexpr const char* kPositionTableName = "v.position_embd.weight";

// A tower's tensors as it asks for them. The patches' convolution becomes a matrix, summed over its frames, and the
// table of positions a vector. `rename` finds each in `source`, which must outlive the result.
std::unique_ptr<Checkpoint> tower_checkpoint(Checkpoint& source, const VisionSpec& spec,
                                             std::function<void(Alias&)> rename);

// The same for an mmproj file.
std::unique_ptr<Checkpoint> tower_checkpoint(std::unique_ptr<Checkpoint> mmproj, const VisionSpec& spec,
                                             std::function<void(Alias&)> rename);

}  // namespace anywarp
