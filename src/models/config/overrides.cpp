#include "models/config/overrides.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace anywarp {
namespace {

using Object = nlohmann::json;

constexpr const char* kText = "text_config";
constexpr const char* kScaling = "rope_scaling";        // transformers 4
constexpr const char* kParameters = "rope_parameters";  // transformers 5

bool has_object(const Object& level, const char* key) { return level.contains(key) && level.at(key).is_object(); }

bool is_by_layer_type(const Object& block) {
  return block.contains("full_attention") || block.contains("sliding_attention");
}

// To the layout of transformers 4, where the block holds only the scaling. A block for each type of layer stays.
void unify_rotation(Object& level) {
  if (level.contains(kParameters) && !is_by_layer_type(level[kParameters])) {
    for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
      if (level[kParameters].contains(key) && !level[kParameters][key].is_null()) level[key] = level[kParameters][key];
    }
    if (level[kScaling].empty()) level[kScaling] = level[kParameters];
    level.erase(kParameters);
  }
  if (!has_object(level, kScaling)) return;
  Object scaling = level[kScaling];
  for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
    if (scaling.contains(key) && !scaling[key].is_null()) level[key] = scaling[key];
    scaling.erase(key);
  }
  if (scaling.contains("type") && !scaling.contains("rope_type")) scaling["rope_type"] = scaling["type"];
  scaling.erase("type");
  level[kScaling] = scaling;
}

Object parse_overrides(std::string_view overrides) {
  if (overrides.empty()) return Object::object();
  const Json given = Json::parse_option(overrides, "hf_overrides");
  for (const Json& level : {given, given[kText]}) {
    if (const Json scheme = level["quantization_config"]; scheme.stated())
      throw scheme.unsupported("How weights are stored is read from the model's files only. Leave it out.");
    for (const char* key : {kScaling, kParameters}) level[key].keys();  // throws unless it is an object or null
  }
  Object parsed = Object::parse(overrides);
  if (parsed.contains(kText) && parsed[kText].is_null()) parsed.erase(kText);
  unify_rotation(parsed);
  if (parsed.contains(kText)) unify_rotation(parsed[kText]);
  return parsed;
}

void apply_to(Object& level, const Object& changes, bool merges) {
  if (has_object(changes, kParameters) && changes.at(kParameters).contains("full_attention")) level.erase(kScaling);
  for (const auto& [key, value] : changes.items()) {
    const bool amends = key == kParameters || (key == kScaling && !value.empty() && !value.contains("rope_type"));
    if ((merges || amends) && value.is_object() && level[key].is_object()) {
      level[key].update(value, true);
    } else {
      level[key] = value;
    }
  }
}

}  // namespace

Json with_overrides(const Json& config, std::string_view overrides, const std::string& file) {
  Object changes = parse_overrides(overrides);
  if (changes.empty()) return config;
  Object whole = Object::parse(config.dump());
  const bool wraps = has_object(whole, kText);
  Object& text = wraps ? whole[kText] : whole;
  unify_rotation(text);
  if (changes.contains(kText)) apply_to(text, changes[kText], true);
  changes.erase(kText);
  apply_to(text, changes, false);
  if (wraps) apply_to(whole, changes, false);

  // Without its type, a scaling would be passed over in silence.
  if (has_object(text, kScaling) && text[kScaling].contains("factor") &&
      text[kScaling].value("rope_type", Object()).is_null())
    throw Error(Status::kInvalidArgument,
                R"(hf_overrides gives the rotation a factor but no type. Add one, such as "rope_type": "yarn".)");
  return Json::parse(whole.dump(), file + " as hf_overrides changes it");
}

void check_gguf_overrides(std::string_view overrides) {
  Object changes = parse_overrides(overrides);
  changes.update(changes.value(kText, Object::object()));
  for (const char* key : {kText, kScaling, "rope_theta", "max_position_embeddings"}) changes.erase(key);
  if (changes.empty()) return;
  throw Error(Status::kUnsupported,
              "hf_overrides has {}, but of a GGUF file it can change only rope_scaling (or rope_parameters), "
              "rope_theta and max_position_embeddings. Leave it out, or use the model's safetensors version.",
              Object(changes.begin().key()).dump());
}

std::string overrides_with_yarn(std::string_view overrides, const RotarySpec& rotary, int positions) {
  using Scaling = RotarySpec::Scaling;
  const bool is_plain = rotary.scaling == Scaling::kNone;
  // Of the other scalings, only YaRN with an unusual ramp notes its factor.
  const bool is_yarn = rotary.scaling == Scaling::kYarn || (rotary.scaling == Scaling::kOther && rotary.factor != 1);
  if (!is_plain && !is_yarn) return {};
  const int original = is_plain ? rotary.max_positions : rotary.original_positions;
  if (original <= 0) return {};
  Object changes = parse_overrides(overrides);
  Object& scaling = changes[kScaling];
  scaling["factor"] = std::ceil(4.0 * positions / original) / 4;
  if (is_plain) scaling.update({{"rope_type", "yarn"}, {"original_max_position_embeddings", original}});
  changes["max_position_embeddings"] = positions;
  return changes.dump();
}

}  // namespace anywarp
