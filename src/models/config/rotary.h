#pragma once

#include "formats/json.h"
#include "models/specs.h"

namespace anywarp {

struct RotaryDefaults {
  double theta = 10000;
  std::optional<double> share;  // of a head, that is rotated. Only a family that has one may state another

  // For a family with a second table: its entry in rope_parameters, and the older key of its theta.
  std::string layer_type = "full_attention";
  std::string theta_key = "rope_theta";

  std::string_view parameters = "{}";      // the rope_parameters of a config that has none, as JSON
  std::vector<std::string_view> own_keys;  // in that block, which the family reads itself
};

// The block of a config.json that holds the scaling. It may be absent.
Json find_rotary_parameters(const Json& config, const RotaryDefaults& defaults);

// From the rotary settings of a config.json, in the layout of transformers 4 or 5. `positions` is the stated context.
RotarySpec read_rotary(const Json& config, int head_dim, int positions, const RotaryDefaults& defaults = {});

// Rotates `dim` elements, with no scaling.
RotarySpec plain_rotary(double theta, int dim);

// What the unscaled frequencies of `theta` are divided by to give these. A pair that stands still gets 1e30.
std::vector<float> rotary_divisors(double theta, const std::vector<float>& frequencies);

// LongRoPE: each unscaled frequency has a divisor for long contexts, and one for short ones.
void apply_longrope(const std::vector<float>& long_divisors, const std::vector<float>& short_divisors,
                    RotarySpec& rotary);

// YaRN's usual magnitude at that scaling factor.
double yarn_growth(double factor, double weight = 1);

}  // namespace anywarp
