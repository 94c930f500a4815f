#include "runtime/memory_plan.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "core/math.h"
#include "kernels/shared/batch.h"

namespace anywarp {
namespace {

// For what no plan sees: loaded kernels, graphs, a BLAS's buffers, the caller's own needs.
constexpr int64_t kReserveBytes = 256 << 20;

// A context that shrinks below this is of no use, and the model counts as too large.
constexpr int kLeastPositions = 512;

MemoryPlan plan_fixed_cache(const MemoryRequest& request, int64_t spare) {
  if (request.cache_bytes > spare)
    throw Error(Status::kOutOfMemory,
                "A cache of {} does not fit: {} has {} left beside the model. Lower --kv-cache-memory-bytes.",
                Bytes(request.cache_bytes), request.device, Bytes(spare));
  const int64_t needed = request.positions_fixed ? request.pages_for(request.positions) : 1;
  const auto pages =
      static_cast<int>(std::min<int64_t>(request.cache_bytes / request.page_bytes, INT32_MAX / kPageTokens));
  require(pages >= needed, "A cache of {} holds only {} tokens. Raise --kv-cache-memory-bytes to {}{}.",
          Bytes(request.cache_bytes), pages * kPageTokens, needed * request.page_bytes,
          pages > 0 ? ", or lower --max-model-len" : " or more");
  return {.positions = pages < request.pages_for(request.positions) ? pages * kPageTokens : request.positions,
          .pages = pages};
}

int64_t least_pages_of(const MemoryRequest& request) {
  return request.pages_for(request.positions_fixed ? request.positions : std::min(request.positions, kLeastPositions));
}

// How many pages the host has room for beside its weights.
int64_t host_pages(const MemoryRequest& request, const HostRequest& host) {
  const int64_t pages = request.cache_bytes > 0 ? request.cache_bytes / request.page_bytes : least_pages_of(request);
  const int64_t fixed = kReserveBytes + host.weight_bytes + host.scratch_bytes;
  if (const int64_t needed = fixed + pages * host.page_bytes; needed > host.available)
    throw Error(
        Status::kOutOfMemory,
        "What is not on {} needs {} of the host's memory, which has {} free. It would fit with {} more on the two "
        "together, or {}.",
        request.device, Bytes(needed), Bytes(host.available), Bytes(needed - host.available),
        host.can_quantize ? "perhaps with --quantize Q4_K_M, which takes under a third of 16 bits"
                          : "in a quantisation of fewer bits");
  // As on the CPU, extra sequences get only half of what is left.
  return host.page_bytes == 0 ? INT32_MAX : std::max(pages, (host.available - fixed) / host.page_bytes / 2);
}

}  // namespace

int64_t MemoryRequest::pages_for(int length) const {
  return std::min<int64_t>(ceil_div(length, kPageTokens), held_pages);
}

int64_t usable_bytes(const MemoryRequest& request) {
  const auto share = static_cast<int64_t>(static_cast<double>(request.memory.total) * request.utilization);
  return request.on_gpu ? std::min(share, request.memory.available) : request.memory.available;
}

int64_t spare_bytes(const MemoryRequest& request) {
  return usable_bytes(request) - kReserveBytes - request.weight_bytes - request.scratch_bytes - request.states_bytes;
}

int64_t least_cache_bytes(const MemoryRequest& request) {
  return request.cache_bytes > 0 ? request.cache_bytes : least_pages_of(request) * request.page_bytes;
}

MemoryPlan plan_memory(const MemoryRequest& request) {
  const int64_t usable = usable_bytes(request);
  const bool share_binds = usable < request.memory.available;
  const int64_t spare = spare_bytes(request);
  int64_t fitting = std::clamp<int64_t>(spare / request.page_bytes, 0, INT32_MAX / kPageTokens);
  std::string more = share_binds ? "raise --gpu-memory-utilization" : "free some memory";
  if (request.states_bytes > 0 && request.sequences > 1) more += ", or lower --max-num-seqs";

  const int64_t least_pages = request.pages_for(std::min(request.positions, kLeastPositions));
  if (fitting < least_pages && spare < least_cache_bytes(request))
    throw Error(Status::kOutOfMemory,
                "The model needs {} for weights and {} to run, but {} has {} to use. Use {}a smaller model{}, or {}.",
                Bytes(request.weight_bytes),
                Bytes(kReserveBytes + request.scratch_bytes + request.states_bytes + least_pages * request.page_bytes),
                request.device, Bytes(usable), request.can_narrow ? "--dtype bfloat16 or " : "",
                request.on_gpu ? " or --device cpu" : "", more);

  if (request.host) fitting = std::min(fitting, host_pages(request, *request.host));
  if (request.cache_bytes > 0) return plan_fixed_cache(request, spare);

  MemoryPlan plan{.positions = request.positions};
  if (const int64_t needed = request.pages_for(request.positions); needed > fitting) {
    plan.positions = static_cast<int>(fitting * kPageTokens);
    if (request.positions_fixed)
      throw Error(Status::kOutOfMemory,
                  "A context of {} tokens needs {} of cache, but {} has {} left beside the model. Set --max-model-len "
                  "to {} or less, or {}.",
                  request.positions, Bytes(needed * request.page_bytes), request.device, Bytes(spare), plan.positions,
                  more);
    log(LogLevel::kWarning, "The context is limited to {} of the model's {} tokens, as {} has memory for no more.",
        plan.positions, request.positions, request.device);
  }
  // The host's memory serves other programs too, so extra sequences get only half of what is left.
  const int64_t one = request.pages_for(plan.positions);
  plan.pages = static_cast<int>(std::clamp(request.on_gpu ? fitting : fitting / 2, one, one * request.sequences));
  return plan;
}

}  // namespace anywarp
