// Checks of the sizes that the kernels can run, for both kinds of config. Each names the keys that it blames.
#pragma once

#include "formats/json.h"
#include "models/specs.h"

namespace anywarp {

void check_heads(const AttentionSpec& attention, const Json& kv_heads, const Json& head_dim);
void check_routing(const Routing& routing, const Json& chosen, const Json& groups);
void check_latent(int rank, int rotary_dim, const Json& rank_key, const Json& rotary_key);
void check_delta(const DeltaHeads& heads, const Json& value_heads, const Json& key_dim, const Json& value_dim);

// Throws unless `value` is absent, or one of the `supported` strings.
void check_choice(const Json& value, std::initializer_list<std::string_view> supported);

}  // namespace anywarp
