#include "models/config/checks.h"

#include <algorithm>

#include "kernels/shared/batch.h"
#include "kernels/shared/delta.h"

namespace anywarp {

void check_heads(const AttentionSpec& attention, const Json& kv_heads, const Json& head_dim) {
  if (attention.heads % attention.kv_heads != 0)
    throw kv_heads.invalid(format("a divisor of the {} attention heads", attention.heads));
  if (attention.head_dim == 0 || attention.head_dim % 2 != 0 ||
      (attention.head_dim > kMaxHeadDim && attention.head_dim != kWideHeadDim))
    throw head_dim.unsupported(format("That makes heads of size {}; even sizes from 2 to {} are supported, and {}.",
                                      attention.head_dim, kMaxHeadDim, kWideHeadDim));
}

void check_routing(const Routing& routing, const Json& chosen, const Json& groups) {
  const bool chooses_groups = routing.chosen_groups < routing.groups;
  if (routing.experts % routing.groups != 0 || routing.chosen_groups > routing.groups ||
      (chooses_groups && routing.sigmoid && routing.experts < 2 * routing.groups))
    throw groups.invalid(format("a number of equal groups of the {} experts, of which {} can be chosen",
                                routing.experts, routing.chosen_groups));
  if (const int most = routing.experts / routing.groups * routing.chosen_groups; routing.chosen > most)
    throw chosen.invalid(format("at most the {} experts that a token can choose from", most));
}

void check_latent(int rank, int rotary_dim, const Json& rank_key, const Json& rotary_key) {
  if (rotary_dim % 2 != 0) throw rotary_key.invalid("even");
  if (rank % 2 != 0 || rank + rotary_dim > kMaxLatentDim)
    throw rank_key.unsupported(format("Even ranks up to {} are supported.", kMaxLatentDim - rotary_dim));
}

void check_delta(const DeltaHeads& heads, const Json& value_heads, const Json& key_dim, const Json& value_dim) {
  if (heads.value_heads % heads.key_heads != 0)
    throw value_heads.invalid(format("a multiple of the {} key heads", heads.key_heads));
  for (const auto& [dim, key] : {std::pair{heads.key_dim, &key_dim}, {heads.value_dim, &value_dim}}) {
    if (dim == 0 || dim % kDeltaStrip != 0 || dim > kMaxHeadDim)
      throw key->unsupported(format("That makes recurrent heads of size {}; multiples of {} up to {} are supported.",
                                    dim, kDeltaStrip, kMaxHeadDim));
  }
}

void check_choice(const Json& value, std::initializer_list<std::string_view> supported) {
  if (value && std::ranges::count(supported, value.string()) == 0)
    throw value.unsupported(format("Only {} is supported in this family.", join(supported, " or ")));
}

}  // namespace anywarp
