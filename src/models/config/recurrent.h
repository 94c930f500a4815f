#pragma once

#include "kernels/shared/delta.h"
#include "models/config/hf.h"

namespace anywarp {

// The sizes of the layers of Gated DeltaNet, from the keys that start with "linear_".
inline DeltaHeads read_delta_heads(const HfConfig& config) {
  const DeltaHeads heads{.key_heads = config["linear_num_key_heads"].size_or(16, kMaxDeltaHeads),
                         .value_heads = config["linear_num_value_heads"].size_or(32, kMaxDeltaHeads),
                         .key_dim = config["linear_key_head_dim"].size_or(128, kMaxWidth),
                         .value_dim = config["linear_value_head_dim"].size_or(128, kMaxWidth),
                         .taps = config["linear_conv_kernel_dim"].size_or(4, kMaxTaps)};
  check_delta(heads, config["linear_num_value_heads"], config["linear_key_head_dim"], config["linear_value_head_dim"]);
  return heads;
}

}  // namespace anywarp
