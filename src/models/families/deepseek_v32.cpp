// DeepSeek-V3.2 and GLM-5: DeepSeek-V3, with an indexer that chooses the positions that attention sees. From GLM-5.2
// on, most layers have no indexer, and see what the latest one chose.
#include <algorithm>

#include "models/config/sparse.h"
#include "models/families/list.h"

namespace anywarp {
namespace deepseek_v32 {
namespace {

LatentAttentionSpec& attention_of(LayerSpec& layer) { return std::get<LatentAttentionSpec>(layer.attention); }

// Layers from `offset` - 1 on have an indexer at intervals of `interval`, and all earlier ones have one.
std::vector<bool> regular_indexers(int layers, int interval, int offset) {
  std::vector<bool> own(layers);
  for (int layer = 0; layer < layers; ++layer) own[layer] = std::max(layer - offset + 1, 0) % interval == 0;
  return own;
}

// Some files hold an indexer in every layer. `skipped` gives the start of its tensors' names there.
void add_indexers(const IndexerSpec& indexer, const std::vector<bool>& own, const char* skipped, ModelConfig& model) {
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    LatentAttentionSpec& attention = attention_of(model.layers[layer]);
    attention.indexer = indexer;
    attention.borrows_choice = !own[layer];
    if (!own[layer]) model.tensors.skipped_prefixes.push_back(format(skipped, layer));
  }
  if (model.mtp_layer) attention_of(*model.mtp_layer).indexer = indexer;
}

void require_first_indexer(const std::vector<bool>& own, const Json& key) {
  if (!own[0]) throw key.invalid("such that the first layer has an indexer of its own");
}

std::vector<bool> read_own_indexers(const HfConfig& config, int layers) {
  const Json offset = config["index_skip_topk_offset"];
  const Json listed = config["indexer_types"].or_else(config["index_topk_pattern"]);
  std::vector<bool> own = regular_indexers(layers, std::max(config["index_topk_freq"].count_or(1, kMaxCount), 1),
                                           offset.count_or(2, kMaxCount));
  if (listed.is_string()) {
    const std::string& letters = listed.string();
    if (std::ssize(letters) < layers || letters.find_first_not_of("FS") != std::string::npos)
      throw listed.invalid(format("an F or an S for each of the {} layers", layers));
    for (int layer = 0; layer < layers; ++layer) own[layer] = letters[layer] == 'F';
  } else {
    for (int layer = 0; const Json& type : items_by_layer(listed, layers)) {
      check_choice(type, {"full", "shared"});
      own[layer++] = type.string() == "full";
    }
  }
  require_first_indexer(own, listed.or_else(offset));
  return own;
}

// `defaults` are those that differ from DeepSeek-V3's.
void read_layers(const HfConfig& config, std::string_view defaults, const IndexerSpec& usual, ModelConfig& model) {
  config.assume(defaults);
  deepseek_v3_family().read_hf(config, model);
  for (const Json& type : config["layer_types"].items())
    check_choice(type, {"deepseek_sparse_attention", "indexed_attention", "full_attention"});
  for (int layer = 0; const Json& type : items_by_layer(config["mlp_layer_types"], model.num_layers())) {
    if (type.string() != (std::holds_alternative<MoeSpec>(model.layers[layer++].mlp) ? "sparse" : "dense"))
      throw type.unsupported("Only the layers before first_k_dense_replace may be dense, and all of those must be.");
  }
  const LatentAttentionSpec& attention = attention_of(model.layers[0]);
  if (attention.query_rank == 0) throw config["q_lora_rank"].invalid("a size, since the indexer reads that latent");
  constexpr std::string_view kDisagree = "transformers and vLLM disagree on what that means for this family.";
  if (!attention.interleaved) throw config["rope_interleave"].unsupported(kDisagree);
  if (const Json paired = config["indexer_rope_interleave"]; paired.boolean_or(usual.interleaved) != usual.interleaved)
    throw paired.unsupported(kDisagree);
  const IndexerSpec indexer = read_indexer({config["index_n_heads"], config["index_head_dim"], config["index_topk"]},
                                           attention.rotary.dim(), usual);
  add_indexers(indexer, read_own_indexers(config, model.num_layers()), "model.layers.{}.self_attn.indexer.", model);
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  read_layers(config, R"({"max_position_embeddings": 163840})", {.heads = 64, .dim = 128, .budget = 2048}, model);
}

void read_glm_hf(const HfConfig& config, ModelConfig& model) {
  constexpr std::string_view kDefaults = R"({"vocab_size": 154880, "hidden_size": 6144, "intermediate_size": 12288,
      "num_hidden_layers": 78, "num_attention_heads": 64, "q_lora_rank": 2048, "v_head_dim": 256,
      "qk_nope_head_dim": 192, "n_group": 1, "topk_group": 1, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5})";
  read_layers(config, kDefaults, {.heads = 32, .dim = 128, .budget = 2048, .interleaved = true}, model);
}

// Early files of GLM-5.2 do not list its indexers. llama.cpp knows them by their context.
std::vector<bool> read_own_indexers(const GgufConfig& config, int layers, bool is_glm) {
  const bool shares = is_glm && config["context_length"].size(kMaxPositions) >= 1 << 20;
  std::vector<bool> own = regular_indexers(layers, shares ? 4 : 1, 3);
  const Json listed = config.list("attention.indexer.types");
  for (int layer = 0; const Json& type : items_by_layer(listed, layers)) own[layer++] = !type.equals(0);
  require_first_indexer(own, listed);
  return own;
}

void read_gguf_layers(const GgufConfig& config, bool is_glm, ModelConfig& model) {
  deepseek_v3_family().read_gguf(config, model);
  const auto route_by_sigmoid = [](LayerSpec& layer) {  // also where the file is silent
    if (auto* const moe = std::get_if<MoeSpec>(&layer.mlp)) moe->routing.sigmoid = true;
  };
  std::ranges::for_each(model.layers, route_by_sigmoid);
  if (model.mtp_layer) route_by_sigmoid(*model.mtp_layer);
  const LatentAttentionSpec& attention = attention_of(model.layers[0]);
  if (attention.query_rank == 0) throw config["attention.q_lora_rank"].invalid("a size");
  IndexerSpec indexer = read_indexer(config, attention.rotary.dim());
  indexer.interleaved = is_glm;
  add_indexers(indexer, read_own_indexers(config, model.num_layers(), is_glm), "blk.{}.indexer.", model);
}

void read_gguf(const GgufConfig& config, ModelConfig& model) { read_gguf_layers(config, /*is_glm=*/false, model); }

void read_glm_gguf(const GgufConfig& config, ModelConfig& model) {
  read_gguf_layers(config, /*is_glm=*/true, model);
  config.add_end_tokens({"<|user|>", "<|observation|>"}, model);
}

GgufExtras gguf_extras(const ModelConfig& model) {
  const IndexerSpec& indexer = model.first<LatentAttentionSpec>()->indexer.value();
  std::vector<int> own(model.layers.size());
  std::ranges::transform(model.layers, own.begin(), [](const LayerSpec& layer) {
    return std::get<LatentAttentionSpec>(layer.attention).borrows_choice ? 0 : 1;
  });
  return {.keys = {{"attention.indexer.head_count", indexer.heads},
                   {"attention.indexer.key_length", indexer.dim},
                   {"attention.indexer.top_k", indexer.budget},
                   {"attention.indexer.types", own}}};
}

}  // namespace
}  // namespace deepseek_v32

Family deepseek_v32_family() {
  return {.model_types = {"deepseek_v32"},
          .read_hf = deepseek_v32::read_hf,
          .gguf_architecture = "deepseek32",
          .read_gguf = deepseek_v32::read_gguf,
          .writes_gguf = {.grouped_experts = true, .extras = deepseek_v32::gguf_extras}};
}

Family glm_moe_dsa_family() {
  return {.model_types = {"glm_moe_dsa"},
          .read_hf = deepseek_v32::read_glm_hf,
          .gguf_architecture = "glm-dsa",
          .read_gguf = deepseek_v32::read_glm_gguf,
          .writes_gguf = {.grouped_experts = true, .extras = deepseek_v32::gguf_extras}};
}

}  // namespace anywarp
