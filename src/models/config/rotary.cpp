// Frequencies are worked out in float32, step for step as transformers does: a far position multiplies every rounding.
#include "models/config/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/limits.h"

namespace anywarp {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr double kLeastFactor = 1e-6;
constexpr double kMostFactor = 1e6;

// Everything in this block shapes the rotation, so a key that we do not know cannot be passed over.
void refuse_unknown_parameters(const Json& parameters, const std::vector<std::string_view>& own_keys) {
  // Text has one position for all of mrope's sections. YaRN's authors use `finetuned` only for its dynamic form.
  constexpr std::string_view kKnown[] = {"rope_type",
                                         "type",
                                         "rope_theta",
                                         "partial_rotary_factor",
                                         "factor",
                                         "original_max_position_embeddings",
                                         "low_freq_factor",
                                         "high_freq_factor",
                                         "attention_factor",
                                         "attn_factor",
                                         "apply_yarn_scaling",
                                         "beta_fast",
                                         "beta_slow",
                                         "mscale",
                                         "mscale_all_dim",
                                         "truncate",
                                         "long_factor",
                                         "short_factor",
                                         "mrope_section",
                                         "mrope_interleaved",
                                         "finetuned"};
  for (const std::string& key : parameters.keys()) {
    const Json value = parameters[key];
    if (value && std::ranges::count(kKnown, key) == 0 && std::ranges::count(own_keys, key) == 0 &&
        !(key == "extrapolation_factor" && value.equals(1)))
      throw value.unsupported("That would change the rotation, and is not supported.");
  }
}

// Each scale_ function below starts from the unscaled frequencies in `rotary`.
struct Scaling {
  Json parameters;
  double theta;
  int original_positions;
};

// The positions that pair `pair` takes to turn by one radian, unscaled.
float positions_per_radian(double theta, int pair, int head_dim) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_dim);
  return static_cast<float>(std::pow(double{static_cast<float>(theta)}, double{exponent}));
}

void reach(RotarySpec& rotary, double positions) {
  rotary.max_positions = static_cast<int>(std::clamp<double>(positions, rotary.max_positions, kMaxPositions));
}

void scale_linear(const Scaling& scaling, RotarySpec& rotary) {
  const double factor = scaling.parameters["factor"].number(kLeastFactor, kMostFactor);
  for (float& frequency : rotary.inverse_frequencies) frequency /= static_cast<float>(factor);
  rotary.description += format(", linear scaling by {}", factor);
  rotary.scaling = RotarySpec::Scaling::kLinear;
  rotary.factor = factor;
  reach(rotary, scaling.original_positions * factor);
}

// Long waves are slowed by the factor, short ones are kept, and those between are blended.
void scale_llama3(const Scaling& scaling, RotarySpec& rotary) {
  const auto factor = static_cast<float>(scaling.parameters["factor"].number(kLeastFactor, kMostFactor));
  const double low = scaling.parameters["low_freq_factor"].number(kLeastFactor, kMostFactor);
  const double high = scaling.parameters["high_freq_factor"].number(low, kMostFactor);
  const auto original = static_cast<float>(scaling.original_positions);
  for (float& frequency : rotary.inverse_frequencies) {
    const float wavelength = 1 / frequency * static_cast<float>(kTurn);
    if (wavelength > static_cast<float>(original / low)) {
      frequency /= factor;
    } else if (wavelength >= static_cast<float>(original / high) && high > low) {
      const float kept = (1 / wavelength * original - static_cast<float>(low)) / static_cast<float>(high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
  rotary.description += format(", llama3 scaling by {} from {} positions, frequency factors {} to {}", factor,
                               scaling.original_positions, low, high);
  rotary.scaling = RotarySpec::Scaling::kOther;
}

// attention_factor is the magnitude itself. attn_factor, which YaRN's authors and vLLM read, multiplies the usual one.
double yarn_magnitude(const Json& parameters, double factor) {
  const auto growth = [&](double weight) { return yarn_growth(factor, weight); };
  const double mscale = parameters["mscale"].number_or(0, 0, kMostFactor);
  const double mscale_all_dim = parameters["mscale_all_dim"].number_or(0, 0, kMostFactor);
  const double usual = parameters["apply_yarn_scaling"].boolean_or(true) ? growth(1) : 1;
  const double implied = (mscale != 0 && mscale_all_dim != 0 ? growth(mscale) / growth(mscale_all_dim) : usual) *
                         parameters["attn_factor"].number_or(1, kLeastFactor, kMostFactor);
  return parameters["attention_factor"].number_or(implied, kLeastFactor, kMostFactor);
}

// Pairs that turn more than beta_fast times in the original context are kept, those that turn less than beta_slow
// times are slowed by the factor, and a ramp joins them.
void scale_yarn(const Scaling& scaling, RotarySpec& rotary) {
  const Json& parameters = scaling.parameters;
  const double original = scaling.original_positions;
  const double factor = parameters["factor"].number_or(rotary.max_positions / original, kLeastFactor, kMostFactor);
  bool usual_ramp = true;
  const auto pair_of = [&](const char* key, double usual_turns) {
    const double stated = parameters[key].number_or(0, 0, kMostFactor);
    const double turns = stated < kLeastFactor ? usual_turns : stated;
    usual_ramp = usual_ramp && turns == usual_turns;
    return rotary.dim() * std::log(original / (turns * kTurn)) / (2 * std::log(scaling.theta));
  };
  const bool truncate = !parameters["truncate"].stated() || parameters["truncate"].boolean_or(false);
  const double fast = pair_of("beta_fast", 32);
  const double slow = pair_of("beta_slow", 1);
  const double low = std::max(truncate ? std::floor(fast) : fast, 0.0);
  const double high = std::min(truncate ? std::ceil(slow) : slow, rotary.dim() - 1.0);
  const auto width = static_cast<float>(high == low ? 0.001 : high - low);
  for (int pair = 0; pair < rotary.dim() / 2; ++pair) {
    const float slowed = 1 / (static_cast<float>(factor) * positions_per_radian(scaling.theta, pair, rotary.dim()));
    const float kept = 1 - std::clamp((static_cast<float>(pair) - static_cast<float>(low)) / width, 0.0F, 1.0F);
    float& frequency = rotary.inverse_frequencies[pair];
    frequency = slowed * (1 - kept) + frequency * kept;
  }
  rotary.magnitude = static_cast<float>(yarn_magnitude(parameters, factor));
  rotary.score_growth = std::pow(yarn_growth(factor, parameters["mscale_all_dim"].number_or(0, 0, kMostFactor)), 2);
  rotary.description += format(", yarn scaling by {} from {} positions, magnitude {}", factor,
                               scaling.original_positions, rotary.magnitude);
  rotary.scaling = usual_ramp && truncate ? RotarySpec::Scaling::kYarn : RotarySpec::Scaling::kOther;
  rotary.factor = factor;
  reach(rotary, original * factor);
}

void scale_longrope(const Scaling& scaling, RotarySpec& rotary) {
  const auto divisors = [&](const char* key) {
    const Json list = scaling.parameters[key];
    std::vector<float> values;
    for (const Json& item : list.items()) values.push_back(static_cast<float>(item.number(kLeastFactor, kMostFactor)));
    if (values.size() != rotary.inverse_frequencies.size())
      throw list.invalid(format("a list of {} numbers, one for each rotary pair", rotary.dim() / 2));
    return values;
  };
  const double original = std::max(scaling.original_positions, 2);
  const double factor =
      scaling.parameters["factor"].number_or(rotary.max_positions / original, kLeastFactor, kMostFactor);
  const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original));
  rotary.magnitude =
      static_cast<float>(scaling.parameters["attention_factor"].number_or(usual, kLeastFactor, kMostFactor));
  apply_longrope(divisors("long_factor"), divisors("short_factor"), rotary);
}

// The frequencies are those of the whole head, and the pairs after the first `share` of them stand still.
void scale_proportional(const Json& parameters, double share, RotarySpec& rotary) {
  const auto factor = static_cast<float>(parameters["factor"].number_or(1, kLeastFactor, kMostFactor));
  const int turning = static_cast<int>(share * rotary.dim()) / 2;
  for (int pair = 0; float& frequency : rotary.inverse_frequencies)
    frequency = pair++ < turning ? frequency / factor : 0;
  rotary.description += format(", for {} of {} pairs", turning, rotary.dim() / 2);
  rotary.scaling = RotarySpec::Scaling::kOther;
}

}  // namespace

// Transformers 4 has rope_scaling beside rope_theta; 5 has both in rope_parameters, perhaps under a layer type.
Json find_rotary_parameters(const Json& config, const RotaryDefaults& defaults) {
  const bool is_global = defaults.layer_type == "full_attention";
  const Json old_style = config["rope_scaling"];
  const Json parameters =
      is_global && !old_style.keys().empty()
          ? old_style
          : config["rope_parameters"].or_else(Json::parse(defaults.parameters, "the family's defaults"));
  const Json of_layers = parameters[defaults.layer_type];
  if (of_layers.stated() && !of_layers) throw of_layers.unsupported("Layers without rotation are not supported.");
  return of_layers || !is_global || parameters["sliding_attention"] ? of_layers : parameters;
}

void apply_longrope(const std::vector<float>& long_divisors, const std::vector<float>& short_divisors,
                    RotarySpec& rotary) {
  for (int pair = 0; pair < rotary.dim() / 2; ++pair) {
    const float positions = positions_per_radian(rotary.theta, pair, rotary.dim());
    rotary.inverse_frequencies[pair] = 1 / (long_divisors[pair] * positions);
    rotary.short_frequencies.push_back(1 / (short_divisors[pair] * positions));
  }
  rotary.scaling = RotarySpec::Scaling::kOther;
  rotary.description +=
      format(", longrope scaling from {} positions, magnitude {}", rotary.original_positions, rotary.magnitude);
}

RotarySpec plain_rotary(double theta, int dim) {
  RotarySpec rotary{.description = format("theta {}", theta), .theta = theta};
  for (int pair = 0; pair < dim / 2; ++pair)
    rotary.inverse_frequencies.push_back(1 / positions_per_radian(theta, pair, dim));
  return rotary;
}

std::vector<float> rotary_divisors(double theta, const std::vector<float>& frequencies) {
  std::vector<float> divisors = plain_rotary(theta, 2 * static_cast<int>(frequencies.size())).inverse_frequencies;
  for (size_t pair = 0; pair < divisors.size(); ++pair)
    divisors[pair] = frequencies[pair] > 0 ? divisors[pair] / frequencies[pair] : 1e30F;
  return divisors;
}

double yarn_growth(double factor, double weight) { return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1; }

RotarySpec read_rotary(const Json& config, int head_dim, int positions, const RotaryDefaults& defaults) {
  const Json parameters = find_rotary_parameters(config, defaults);
  const Json type = parameters["rope_type"].or_else(parameters["type"]);
  const std::string name = type ? type.string() : "default";
  const Json share = parameters["partial_rotary_factor"].or_else(config["partial_rotary_factor"]);
  const double rotated = share.number_or(defaults.share.value_or(1), 0, 1);
  const int dim = name == "proportional" ? head_dim : static_cast<int>(head_dim * rotated);
  if (!defaults.share && dim != head_dim) throw share.unsupported("This family must rotate the whole head.");
  if (dim == 0 || dim % 2 != 0) throw share.invalid(format("a share that is an even part of {}", head_dim));

  // An old-style block added to a new-style config replaces the scaling, but must not cost the model its theta.
  const Json new_style = config["rope_parameters"];
  Json stated_theta = parameters["rope_theta"].or_else(config[defaults.theta_key]);
  stated_theta =
      stated_theta.or_else(new_style[defaults.layer_type]["rope_theta"]).or_else(new_style[defaults.theta_key]);
  const double theta = stated_theta.number_or(defaults.theta, 1.001, 1e30);
  RotarySpec rotary = plain_rotary(theta, dim);
  rotary.max_positions = positions;

  if (name == "proportional") {
    scale_proportional(parameters, rotated, rotary);
  } else if (name != "default") {
    const Json original =
        config["original_max_position_embeddings"].or_else(parameters["original_max_position_embeddings"]);
    rotary.original_positions = original.size_or(positions, kMaxPositions);
    // Early configs call LongRoPE su, or yarn.
    const bool is_longrope = name == "longrope" || name == "su" || (name == "yarn" && parameters["long_factor"]);
    if (name != "linear" && name != "llama3" && name != "yarn" && !is_longrope)
      throw type.unsupported(
          "The supported rotary types are default, linear, llama3, longrope, proportional and yarn.");
    const auto scale = is_longrope        ? scale_longrope
                       : name == "linear" ? scale_linear
                       : name == "llama3" ? scale_llama3
                                          : scale_yarn;
    scale({parameters, theta, rotary.original_positions}, rotary);
  }
  refuse_unknown_parameters(parameters, defaults.own_keys);
  return rotary;
}

}  // namespace anywarp
