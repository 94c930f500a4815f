#include "runtime/memory_plan.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"

namespace anywarp {
namespace {

// For memory that the plan does not count: loaded kernels, BLAS buffers and the caller's own allocations.
constexpr int64_t kReserveBytes = 256 << 20;

// A context that shrinks below this is of no use, and the model counts as too large.
constexpr int kLeastPositions = 512;

constexpr int64_t kMostPages = INT32_MAX / kPageTokens;

// When memory is short, a sliding-window group gets one page for every four of the main group. That suits sequences
// that are a few windows long. With much shorter or longer ones, at most about half of the memory is unused.
constexpr int64_t kPagesPerWindowPage = 4;

using Pages = std::vector<int>;  // of each group

// Bytes for pages.
struct Budget {
  int64_t device = 0;
  int64_t host = INT64_MAX;
};

Budget bytes_of(const MemoryRequest& request, const Pages& pages) {
  Budget bytes{0, 0};
  for (size_t group = 0; group < pages.size(); ++group) {
    bytes.device += pages[group] * request.groups[group].page_bytes;
    bytes.host += pages[group] * request.groups[group].host_page_bytes;
  }
  return bytes;
}

bool fits(const MemoryRequest& request, const Pages& pages, const Budget& budget) {
  const Budget bytes = bytes_of(request, pages);
  return bytes.device <= budget.device && bytes.host <= budget.host;
}

// The group with full attention, or else the one with the largest window.
size_t main_group(const MemoryRequest& request) {
  const auto reach = [](const GroupRequest& group) { return group.window > 0 ? group.window : INT32_MAX; };
  return std::ranges::max_element(request.groups, {}, reach) - request.groups.begin();
}

// The most pages that `sequences` sequences of that length can hold at once. With a sliding window, each holds its
// window and its next token, and all together hold the tokens of one more step.
Pages pages_for(const MemoryRequest& request, int positions, int64_t sequences = 1) {
  Pages pages;
  for (const GroupRequest& group : request.groups) {
    const int64_t windows = sequences * (PageGroupSize{group.window}.window_pages() + 1) - 1;
    pages.push_back(static_cast<int>(std::min({sequences * ceil_div(positions, kPageTokens),
                                               windows + ceil_div(request.batch_tokens, kPageTokens), kMostPages})));
  }
  return pages;
}

// The longest context that the pages allow.
int positions_in(const MemoryRequest& request, const Pages& pages) {
  const Pages needed = pages_for(request, request.positions);
  int positions = request.positions;
  for (size_t group = 0; group < pages.size(); ++group) {
    if (pages[group] < needed[group]) positions = std::min(positions, pages[group] * kPageTokens);
  }
  return positions;
}

// `size` pages for the main group, and a matching number for the others. No group gets more than the sequences can use.
Pages pages_at(const MemoryRequest& request, int positions, int64_t size) {
  const Pages one = pages_for(request, positions);
  Pages pages = pages_for(request, positions, request.sequences);
  for (size_t group = 0; group < pages.size(); ++group) {
    const int64_t part = std::max(std::min<int64_t>(size, one[group]), size / kPagesPerWindowPage);
    pages[group] = static_cast<int>(std::min<int64_t>(pages[group], group == main_group(request) ? size : part));
  }
  return pages;
}

// The most pages that fit the budget, and at least `least`.
Pages fitting_pages(const MemoryRequest& request, int positions, const Budget& budget, const Pages& least) {
  const auto candidate = [&](int64_t size) {
    Pages pages = pages_at(request, positions, size);
    for (size_t group = 0; group < pages.size(); ++group) pages[group] = std::max(pages[group], least[group]);
    return pages;
  };
  int64_t fitting = 0;
  for (int64_t most = kMostPages * kPagesPerWindowPage; fitting < most;) {
    const int64_t middle = (fitting + most + 1) / 2;
    if (fits(request, candidate(middle), budget)) {
      fitting = middle;
    } else {
      most = middle - 1;
    }
  }
  return candidate(fitting);
}

// The whole context if one sequence of it fits, else as much as does.
int fitting_positions(const MemoryRequest& request, const Budget& budget) {
  if (fits(request, pages_for(request, request.positions), budget)) return request.positions;
  return positions_in(request, fitting_pages(request, request.positions, budget, Pages(request.groups.size())));
}

Pages least_pages(const MemoryRequest& request) {
  return pages_for(request, request.positions_fixed ? request.positions : std::min(request.positions, kLeastPositions));
}

// The bytes of host memory that are left for pages after the host's weights. Throws if `pages` do not fit.
int64_t host_budget(const MemoryRequest& request, const Pages& pages) {
  if (!request.host) return INT64_MAX;
  const HostRequest& host = *request.host;
  const int64_t fixed = kReserveBytes + host.weight_bytes + host.scratch_bytes;
  const int64_t least = bytes_of(request, pages).host;
  if (fixed + least > host.available)
    throw Error(
        Status::kOutOfMemory,
        "What is not on {} needs {} of the host's memory, which has {} {}. It would fit with {} more on the two "
        "together, or {}.",
        request.device, Bytes(fixed + least), Bytes(host.available),
        request.host_is_budgeted ? "under --host-memory-bytes" : "free", Bytes(fixed + least - host.available),
        host.can_quantize ? "perhaps with --quantize Q4_K_M, which takes under a third of 16 bits"
                          : "in a quantisation of fewer bits");
  // As on the CPU, extra sequences get only half of what is left.
  return std::max(least, (host.available - fixed) / 2);
}

MemoryPlan plan_fixed_cache(const MemoryRequest& request, int64_t spare) {
  if (request.cache_bytes > spare)
    throw Error(Status::kOutOfMemory,
                "A cache of {} does not fit: {} has {} left beside the model. Lower --kv-cache-memory-bytes.",
                Bytes(request.cache_bytes), request.device, Bytes(spare));
  const Budget budget{request.cache_bytes};
  MemoryPlan plan{.positions = fitting_positions(request, budget)};
  const int needed = request.positions_fixed ? request.positions : 1;
  require(plan.positions >= needed, "A cache of {} holds only {} tokens. Raise --kv-cache-memory-bytes to {}{}.",
          Bytes(request.cache_bytes), plan.positions, bytes_of(request, pages_for(request, needed)).device,
          plan.positions > 0 ? ", or lower --max-model-len" : " or more");
  plan.pages = fitting_pages(request, plan.positions, budget, pages_for(request, plan.positions));
  // Bytes that running sequences cannot use go to the main group, to cache more prefixes.
  const size_t main = main_group(request);
  if (const int64_t page_bytes = request.groups[main].page_bytes; page_bytes > 0) {
    const int64_t more = (request.cache_bytes - bytes_of(request, plan.pages).device) / page_bytes;
    plan.pages[main] = static_cast<int>(std::min(plan.pages[main] + more, kMostPages));
  }
  host_budget(request, plan.pages);
  return plan;
}

}  // namespace

int64_t usable_bytes(const MemoryRequest& request) {
  const auto share = static_cast<int64_t>(static_cast<double>(request.memory.total) * request.utilization);
  return request.on_gpu ? std::min(share, request.memory.available) : request.memory.available;
}

int64_t spare_bytes(const MemoryRequest& request) {
  return usable_bytes(request) - kReserveBytes - request.weight_bytes - request.scratch_bytes - request.states_bytes;
}

int64_t least_cache_bytes(const MemoryRequest& request) {
  return request.cache_bytes > 0 ? request.cache_bytes : bytes_of(request, least_pages(request)).device;
}

int64_t host_spare_bytes(const MemoryRequest& request) {
  const HostRequest& host = request.host.value();
  return host.available - kReserveBytes - host.weight_bytes - host.scratch_bytes -
         bytes_of(request, least_pages(request)).host;
}

int64_t cache_bytes_for(const MemoryRequest& request, int64_t tokens) {
  return bytes_of(request, pages_at(request, request.positions, tokens / kPageTokens)).device;
}

MemoryPlan plan_memory(const MemoryRequest& request) {
  const int64_t usable = usable_bytes(request);
  const int64_t spare = spare_bytes(request);
  std::string more = usable < request.memory.available ? "raise --gpu-memory-utilization" : "free some memory";
  if (!request.on_gpu && request.host_is_budgeted) more = "raise --host-memory-bytes";
  if (request.states_bytes > 0 && request.sequences > 1) more += ", or lower --max-num-seqs";

  const int64_t least = bytes_of(request, pages_for(request, std::min(request.positions, kLeastPositions))).device;
  if (spare < least && spare < least_cache_bytes(request))
    throw Error(Status::kOutOfMemory,
                "The model needs {} for weights and {} to run, but {} has {} to use. Use {}a smaller model{}, or {}.",
                Bytes(request.weight_bytes),
                Bytes(kReserveBytes + request.scratch_bytes + request.states_bytes + least), request.device,
                Bytes(usable), request.can_narrow ? "--dtype bfloat16 or " : "",
                request.on_gpu ? " or --device cpu" : "", more);
  if (request.cache_bytes > 0) return plan_fixed_cache(request, spare);

  Budget budget{spare, host_budget(request, least_pages(request))};
  MemoryPlan plan{.positions = fitting_positions(request, budget)};
  if (plan.positions < request.positions) {
    if (request.positions_fixed)
      throw Error(Status::kOutOfMemory,
                  "A context of {} tokens needs {} of cache, but {} has {} left beside the model. Set --max-model-len "
                  "to {} or less, or {}.",
                  request.positions, Bytes(least_cache_bytes(request)), request.device, Bytes(spare), plan.positions,
                  more);
    log(LogLevel::kWarning, "The context is limited to {} of the model's {} tokens, as {} has memory for no more.",
        plan.positions, request.positions, request.device);
  }
  // The host's memory serves other programs too, so extra sequences get only half of what is left.
  if (!request.on_gpu) budget.device /= 2;
  plan.pages = fitting_pages(request, plan.positions, budget, pages_for(request, plan.positions));
  return plan;
}

}  // namespace anywarp
