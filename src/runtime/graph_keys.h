// The keys under which a device keeps a model's graphs, and the measure of their size.
#pragma once

#include "ops/dispatch.h"

namespace anywarp {

enum class Graph {
  kDecode,  // the model, for single tokens
  kVerify,  // the same with drafts
  kFollow,  // a draft head's part after each of those two
  kFollowVerify,
  kDraft,   // a draft network makes one draft for each sequence
  kLayers,  // in a pipeline, a stage's layers. kDecode and kVerify are then the head alone
  kVerifyLayers,
};

// The upper 32 bits are left for Sampler::graph_after().
constexpr uint64_t graph_key(Graph kind, int tokens) { return static_cast<uint64_t>(kind) << 16 | tokens; }

// By all dry runs so far.
inline int64_t noted_launches(Device& device) { return device.is_gpu() ? ops::gpu_of(device)->noted_launches() : 0; }
inline int64_t noted_blas_calls(Device& device) {
  return device.is_gpu() ? ops::gpu_of(device)->noted_blas_calls() : 0;
}

}  // namespace anywarp
