#include "models/model.h"

#include <algorithm>

#include "formats/aliases.h"
#include "formats/gguf/checkpoint.h"
#include "formats/lora.h"
#include "formats/model_folder.h"
#include "formats/packed/scheme.h"
#include "formats/random_checkpoint.h"
#include "formats/safetensors_checkpoint.h"
#include "models/config/pooling.h"
#include "models/family.h"

namespace anywarp {
namespace {

Error unknown_family(const Json& name) {
  std::vector<std::string_view> types;
  for (const Family& family : families()) types.push_back(family.model_types[0]);
  std::ranges::sort(types);
  return name.unsupported(format("The supported model types are {}.", join(types)));
}

const Family& family_of(const HfConfig& config) {
  const Json type = config.whole()["model_type"];
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, type.string()) > 0) return family;
  }
  throw unknown_family(type);
}

const Family& family_of(const GgufConfig& config) {
  const Json architecture = config.settings()["general.architecture"];
  const Family* general = nullptr;
  for (const Family& family : families()) {
    if (family.read_gguf == nullptr || family.gguf_architecture != architecture.string()) continue;
    if (family.owns_gguf == nullptr) general = &family;
    if (family.owns_gguf != nullptr && family.owns_gguf(GgufConfig(config))) return family;
  }
  if (general == nullptr) throw unknown_family(architecture);
  return *general;
}

// What the readers of tensors need to know of the layers.
void describe_layers(ModelConfig& model) {
  model.tensors.layers = model.num_layers();
  if (const auto* moe = model.first<MoeSpec>()) model.tensors.experts = moe->routing.experts;
  if (const auto* latent = model.first<LatentAttentionSpec>())
    model.tensors.latent = {latent->heads, latent->plain_dim, latent->value_dim};
}

template <class Config>
ModelConfig read_model(const Config& config, void (*Family::*reader)(const Config&, ModelConfig&)) {
  const Family& family = family_of(config);
  ModelConfig model{.model_type = std::string(family.model_types[0])};
  (family.*reader)(config, model);
  config.read_the_rest(model);
  describe_layers(model);
  return model;
}

void merge_adapter(Model& model, const fs::path& folder) {
  const bool tied = model.tied();
  model.checkpoint = with_adapter(std::move(model.checkpoint), folder, model.config.tensors, tied);
}

Model open_gguf(const fs::path& file, const fs::path& adapter, std::string_view overrides) {
  auto parts = std::make_unique<gguf::Parts>(file);
  const GgufConfig config(*parts, overrides);
  Model model{read_model(config, &Family::read_gguf)};
  read_pooling(config, model.config);
  if (!adapter.empty() && model.config.tensors.alias)
    throw Error(Status::kUnsupported,
                "GGUF files of {} models arrange their tensors otherwise than an adapter expects. Use the model's "
                "safetensors version with --lora.",
                model.config.model_type);
  model.checkpoint = gguf::open_checkpoint(std::move(parts), model.config.tensors);
  return model;
}

}  // namespace

ModelConfig read_config_json(const fs::path& file, std::string_view overrides) {
  const HfConfig config(file, overrides);
  ModelConfig model = read_model(config, &Family::read_hf);
  read_pooling(config, file.parent_path(), model);
  // So that the small files tell whether the weights are worth downloading.
  packed::read_scheme(file);
  if (is_present(file.parent_path() / kAdapterConfig)) check_adapter_config(file.parent_path());
  return model;
}

Model open_model(const fs::path& path, const fs::path& adapter, std::string_view overrides) {
  const fs::path home = find_model(path);
  Model model;
  bool has_own_adapter = false;
  if (is_gguf(home)) {
    model = open_gguf(home, adapter, overrides);
  } else {
    model.config = read_config_json(home / "config.json", overrides);
    model.checkpoint = open_safetensors(home, path, model.config.tensors);
    has_own_adapter = is_present(home / kAdapterConfig);
  }
  if (has_own_adapter) merge_adapter(model, home);
  if (std::error_code ignored; !adapter.empty() && !(has_own_adapter && fs::equivalent(home, adapter, ignored)))
    merge_adapter(model, adapter);
  model.checkpoint = with_aliases(std::move(model.checkpoint), model.config.tensors);
  return model;
}

Model random_model(const fs::path& path, std::string_view overrides, bool plain) {
  std::error_code ignored;
  const bool lone_file = fs::is_regular_file(path, ignored) && path.extension() != ".safetensors";
  const fs::path home = lone_file ? path : find_model(path);
  if (is_gguf(home) ||
      (!lone_file && has_weight_files(home) && packed::read_scheme(home / "config.json").is_quantized()))
    return open_model(path, {}, overrides);
  const fs::path file = lone_file ? path : home / "config.json";
  Model model{read_config_json(file, overrides)};
  model.checkpoint = random_checkpoint(file.has_parent_path() ? file.parent_path() : ".",
                                       model.config.dtype.value_or(DType::kBFloat16),
                                       plain ? packed::Recipe() : packed::read_recipe(file));
  return model;
}

}  // namespace anywarp
