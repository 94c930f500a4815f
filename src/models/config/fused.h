// For the aliases of families that store several of a layer's matrices as one, in the module `fused`.
#pragma once

#include "formats/tensor_layout.h"
#include "models/specs.h"

namespace anywarp {

inline void find_in_qkv(Alias& alias, std::string_view fused, const AttentionSpec& attention) {
  const int64_t keys = int64_t{attention.kv_heads} * attention.head_dim;
  alias.find_in(fused, {{"self_attn.q_proj", int64_t{attention.heads} * attention.head_dim},
                        {"self_attn.k_proj", keys},
                        {"self_attn.v_proj", keys}});
}

inline void find_in_gate_up(Alias& alias, std::string_view fused, const MlpSpec& mlp) {
  alias.find_in(fused, {{"mlp.gate_proj", mlp.width}, {"mlp.up_proj", mlp.width}});
}

}  // namespace anywarp
