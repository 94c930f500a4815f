// hf_overrides: the user's changes to a model's config, as the text of a JSON object. An empty text changes nothing.
#pragma once

#include "formats/json.h"
#include "models/specs.h"

namespace anywarp {

// As in vLLM, a key replaces the config's own, and "text_config" is merged at every depth. Unlike there:
// - A key also reaches a text model that the config wraps, and "text_config" reaches one that it does not wrap.
// - rope_scaling and rope_parameters are one block, whichever of them the file has. A block that names no type amends
//   the file's, and one that names no theta keeps the file's.
Json with_overrides(const Json& config, std::string_view overrides, const std::string& file);

// Throws if there is a key that does not concern the context's length or the rotation.
void check_gguf_overrides(std::string_view overrides);

// `overrides`, plus the YaRN scaling that would stretch `rotary` to `positions`. Empty if it has another scaling.
std::string overrides_with_yarn(std::string_view overrides, const RotarySpec& rotary, int positions);

}  // namespace anywarp
