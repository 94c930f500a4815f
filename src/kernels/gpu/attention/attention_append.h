// Runs before attention_prefill: rotates queries and keys, and writes keys and values to the cache. One block per
// token; a warp has kBatch heads in flight.
#include "kernels/gpu/attention/heads.h"

namespace anywarp {

AW_KERNEL attention_append(const AttentionArguments args) {
  constexpr int kWarps = kThreads / kWarpSize;
  constexpr int kBatch = 4;
  begin_kernel();
  const int token = args.first_token + block_x();
  const int cache_slot = args.cache_slots[token];
  Head angles;
  angles.load_angles(args, token);
  for (int round = 0; round < divide_up(kAllHeads, kWarps * kBatch); ++round) {
    const int first = (round * kWarps + warp_index()) * kBatch;
    Head heads[kBatch];
    AW_UNROLL
    for (int i = 0; i < kBatch; ++i) heads[i].load(args, token, smaller(first + i, kAllHeads - 1));
    AW_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const int head = first + i;
      heads[i].prepare(args, head, angles);
      if (head >= kAllHeads) continue;
      if (head < kHeads) {
        heads[i].store(static_cast<Element*>(args.queries) + (i64(token) * kHeads + head) * kDim);
      } else {
        heads[i].store_in_cache(args, cache_slot, head);
      }
    }
  }
}

}  // namespace anywarp
