#pragma once

#include <functional>

#include "device/gpu/gpu_device.h"
#include "kernels/shared/arguments.h"
#include "ops/attention/attention.h"

namespace anywarp::ops {

// attention() after its checks: the choice of kernels and launch shapes.
void attention_on_gpu(Workspace& workspace, const Tensor& out, const AttentionInputs& inputs,
                      const AttentionHeads& heads, const KvCache& cache, const Batch& batch);

// A prefill kernel may read this many rows of queries past the last.
constexpr int kSpareQueries = 128;

// Only the last kernel of that, for prompts whose queries and pages are ready. `tokens`: the rows of queries.
// `longest`: the most tokens of a prompt.
void attend_to_pages(GpuDevice& gpu, const AttentionHeads& heads, const KvCache& cache,
                     const AttentionArguments& arguments, int64_t tokens, int64_t prompts, int64_t longest);

// Refuses an attention kernel for `what` if even its smallest form, which takes least_bytes(type) of shared memory,
// does not fit the card.
void require_shared_memory(const GpuDevice& gpu, const std::string& what, DType dtype,
                           const std::function<int64_t(DType)>& least_bytes);

}  // namespace anywarp::ops
