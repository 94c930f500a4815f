// Qwen3-Next: Qwen3.5's MoE, whose recurrent layers have their projections fused by key head.
#include "models/families/list.h"

namespace anywarp {
namespace qwen3_next {
namespace {

// The stored matrix has `group_rows` for each key head. The tensor is those runs of every key head, one run after the
// other.
void find_in_groups(Alias& alias, const DeltaHeads& heads, int64_t group_rows, std::initializer_list<Run> runs) {
  alias.shape[0] = heads.key_heads * group_rows;
  for (const Run run : runs) {
    for (int64_t head = 0; head < heads.key_heads; ++head)
      alias.runs.push_back({head * group_rows + run.first, run.count});
  }
}

// A key head's rows of in_proj_qkvz are its query, its key, its values and their gates.
void find_in_qkvz(Alias& alias, const DeltaHeads& heads) {
  const int64_t key = heads.key_dim;
  const int64_t values = int64_t{heads.value_heads / heads.key_heads} * heads.value_dim;
  if (alias.rename("in_proj_qkv.", "in_proj_qkvz."))
    find_in_groups(alias, heads, 2 * (key + values), {{0, key}, {key, key}, {2 * key, values}});
  if (alias.rename("in_proj_z.", "in_proj_qkvz."))
    find_in_groups(alias, heads, 2 * (key + values), {{2 * key + values, values}});
}

// Those of in_proj_ba are its values' b, and then their a.
void find_in_ba(Alias& alias, const DeltaHeads& heads) {
  const int64_t group = heads.value_heads / heads.key_heads;
  if (alias.rename("in_proj_b.", "in_proj_ba.")) find_in_groups(alias, heads, 2 * group, {{0, group}});
  if (alias.rename("in_proj_a.", "in_proj_ba.")) find_in_groups(alias, heads, 2 * group, {{group, group}});
}

// Adds to the alias of Qwen3.5. `fused_qkvz` is false where a converter has taken that matrix apart.
void add_fused_projections(bool fused_qkvz, ModelConfig& model) {
  const GatedDeltaSpec* const delta = model.first<GatedDeltaSpec>();
  if (delta == nullptr) return;
  model.tensors.alias = [=, usual = model.tensors.alias, heads = delta->heads](Alias& alias) {
    usual(alias);
    if (fused_qkvz) find_in_qkvz(alias, heads);
    find_in_ba(alias, heads);
  };
}

// Its config does not mention the draft head that its files have.
void read_hf(const HfConfig& config, ModelConfig& model) {
  config.assume(R"({"vocab_size": 151936, "intermediate_size": 5632, "num_hidden_layers": 48, "num_experts": 512,
                    "num_experts_per_tok": 10, "mtp_num_hidden_layers": 1})");
  qwen3_5_moe_family().read_hf(config, model);
  const MlpSpec dense{.width = config["intermediate_size"].size(kMaxWidth)};
  const int step = config["decoder_sparse_step"].size_or(1, kMaxCount);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if ((layer + 1) % step != 0) model.layers[layer].mlp = dense;
  }
  for (const Json& layer : config["mlp_only_layers"].items())
    model.layers[layer.integer(0, model.num_layers() - 1)].mlp = dense;
  add_fused_projections(/*fused_qkvz=*/true, model);
}

// Unlike Qwen3.5's files, these keep the value heads in their order.
void read_gguf(const GgufConfig& config, ModelConfig& model) {
  qwen3_5_moe_family().read_gguf(config, model);
  for (LayerSpec& layer : model.layers) {
    if (auto* const delta = std::get_if<GatedDeltaSpec>(&layer.attention)) delta->heads.tiled = false;
  }
  add_fused_projections(config.has_tensor("blk.0.ssm_in.weight"), model);
}

GgufExtras gguf_extras(const ModelConfig& model) {
  GgufExtras extras = qwen3_5_moe_family().writes_gguf.extras(model);
  const GatedDeltaSpec* const delta = model.first<GatedDeltaSpec>();
  if (delta == nullptr) return extras;
  extras.place = [usual = extras.place, heads = delta->heads](gguf::Target& target) {
    usual(target);
    target.rows.clear();  // the value heads keep their order
    target.columns.clear();
    find_in_ba(target, heads);
  };
  return extras;
}

}  // namespace
}  // namespace qwen3_next

Family qwen3_next_family() {
  return {.model_types = {"qwen3_next"},
          .read_hf = qwen3_next::read_hf,
          .gguf_architecture = "qwen3next",
          .read_gguf = qwen3_next::read_gguf,
          .writes_gguf = {.extras = qwen3_next::gguf_extras}};
}

}  // namespace anywarp
