// Experts in stacks whose gate and up halves take turns, output by output:
//
//   gate_up_proj   [experts, hidden, 2 width]    gate_up_proj_bias   [experts, 2 width]
//   down_proj      [experts, width, hidden]      down_proj_bias      [experts, hidden]
//
// So the matrices are transposed. Those that are quantised are not, and packed/ reads them. Some stacks are only
// transposed, and have all of the gate before the up half.
#pragma once

#include "formats/checkpoint.h"
#include "formats/expert_names.h"
#include "formats/packed/strip_cache.h"

namespace anywarp {

// One expert's matrix or bias. `tensors` and `strips` must outlive it.
class InterleavedPart {
 public:
  // `shape` is the one that a layer asks for. Throws unless the stack fits it.
  InterleavedPart(TensorIndex& tensors, packed::StripCache& strips, const ExpertName& expert, int64_t experts,
                  const std::vector<int64_t>& shape, bool takes_turns);

  DType dtype() const { return dtype_; }

  // As Checkpoint::read().
  void read(const StoredTensor& stored, int64_t first, int64_t count, void* out, DType dtype) const;

 private:
  void unpack(int64_t first, int64_t count, float* out) const;

  const IndexedTensor& member_;
  packed::StripCache& strips_;
  DType dtype_;
  int64_t cols_;     // 1 for a bias
  int64_t step_;     // between its outputs in a stored line
  int64_t offset_;   // of the first
  int64_t skipped_;  // outputs of the other half that come before it
};

}  // namespace anywarp
