#include "models/assistant.h"

#include <algorithm>

#include "formats/aliases.h"
#include "formats/model_folder.h"
#include "formats/safetensors_checkpoint.h"
#include "models/family.h"
#include "ops/rows/copy.h"

namespace anywarp {

std::optional<Assistant> open_assistant(const fs::path& path, const ModelConfig& target, bool random_weights) {
  std::error_code ignored;
  const bool is_lone_config = random_weights && fs::is_regular_file(path, ignored) && !is_gguf(path);
  const fs::path home = is_lone_config ? path.parent_path() : find_model(path);
  if (is_gguf(home)) return std::nullopt;
  const HfConfig config(is_lone_config ? path : home / "config.json");
  const Json width = config.whole()["backbone_hidden_size"];
  if (!width) return std::nullopt;

  const Family& family =
      *std::ranges::find(families(), target.model_type, [](const Family& one) { return one.model_types[0]; });
  if (family.read_assistant == nullptr)
    throw width.unsupported(
        format("That is an assistant, and {} models have none. Use --speculative auto.", target.model_type));
  Assistant assistant{{{.model_type = target.model_type}}, target.hidden_size};
  ModelConfig& own = assistant.model.config;
  constexpr std::string_view kMismatch = "The model's is {}. Use the assistant that was trained for this model.";
  if (!width.equals(target.hidden_size)) throw width.unsupported(format(kMismatch, target.hidden_size));
  family.read_assistant(config, target, own);
  config.read_the_rest(own);
  if (own.vocab_size != target.vocab_size) throw config["vocab_size"].unsupported(format(kMismatch, target.vocab_size));
  own.tensors.layers = own.num_layers();
  assistant.model.checkpoint = random_weights ? random_checkpoint(home, own.dtype.value_or(DType::kBFloat16))
                                              : with_aliases(open_safetensors(home, path, own.tensors), own.tensors);
  return assistant;
}

AssistantLayers::AssistantLayers(Builder& builder, const Assistant& assistant)
    : AssistantLayers({builder, "", assistant.model.config.hidden_size, assistant.model.config.rms_norm_eps},
                      assistant) {}

AssistantLayers::AssistantLayers(const BlockSite& site, const Assistant& assistant)
    : pre_projection_(site, {{"pre_projection", site.hidden_size}}, 2 * int64_t{assistant.feature_width}),
      norm_(site, "model.norm"),
      post_projection_(site, {{"post_projection", assistant.feature_width}}, site.hidden_size),
      output_(site,
              {{site.builder.has(kOutputName) ? "lm_head" : "model.embed_tokens", assistant.model.config.vocab_size}},
              site.hidden_size) {
  const ModelConfig& config = assistant.model.config;
  for (int index = 0; index < config.num_layers(); ++index) layers_.emplace_back(site.builder, config, index);
}

Input AssistantLayers::advance(const Step& step, const Tensor& features, const Tensor& embeddings) const {
  const int64_t width = features.size(1);
  const Tensor both = step.workspace.take(DType::kFloat32, {step.tokens(), 2 * width});
  ops::copy(both.slice(1, 0, width), embeddings);
  ops::copy(both.slice(1, width, width), features);
  const Tensor x = pre_projection_(step, {both}).as(DType::kFloat32);
  for (const DecoderLayer& layer : layers_) {
    const Workspace::Scope scope(step.workspace);
    layer.forward(step, x);
  }
  const Pending next = post_projection_(step, norm_(x));
  next.operation.run(step, features, next.input, /*accumulate=*/false);
  return norm_(x);
}

}  // namespace anywarp
