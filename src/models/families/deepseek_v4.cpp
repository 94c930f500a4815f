// DeepSeek-V4: attention over a short window and over compressed spans, four residual streams, and experts that the
// first layers choose by the token's id.
#include <nlohmann/json.hpp>

#include "kernels/shared/batch.h"
#include "models/config/sparse.h"
#include "models/families/list.h"

namespace anywarp {
namespace deepseek_v4 {
namespace {

constexpr int kIndexedRatio = 4;  // where a config lists ratios, this one stands for layers with an indexer
constexpr int kHeavyRatio = 128;
constexpr int kMostRatio = 1024;
constexpr int kMostIterations = 1000;
constexpr int kRootSoftplus = 4;  // as GGUF's expert_gating_func

// The published files have the names of DeepSeek's own code. The draft head, which is asked for as `head_layer`, is
// apart.
void folder_alias(const std::string& head_layer, Alias& alias) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {{"model.embed_tokens", "embed"},
                                                                      {"lm_head", "head"},
                                                                      {"input_layernorm", "attn_norm"},
                                                                      {"post_attention_layernorm", "ffn_norm"},
                                                                      {"shared_head.norm", "norm"},
                                                                      {"attn_hc.", "hc_attn_"},
                                                                      {"ffn_hc.", "hc_ffn_"},
                                                                      {"hc_head.", "hc_head_"},
                                                                      {"_fn.weight", "_fn"},
                                                                      {".self_attn.", ".attn."},
                                                                      {"q_a_proj", "wq_a"},
                                                                      {"q_a_layernorm", "q_norm"},
                                                                      {"q_b_proj", "wq_b"},
                                                                      {"kv_proj", "wkv"},
                                                                      {"o_a_proj", "wo_a"},
                                                                      {"o_b_proj", "wo_b"},
                                                                      {"sinks", "attn_sink"},
                                                                      {"compressor.gate_proj", "compressor.wgate"},
                                                                      {"compressor.kv_norm", "compressor.norm"},
                                                                      {"position_bias", "ape"},
                                                                      {".mlp.", ".ffn."},
                                                                      {"e_score_correction_bias", "bias"}};
  for (const auto& [usual, own] : kNames) alias.rename(usual, own);
  alias.rename(head_layer, "mtp.0.");
}

// What the layers of a model have in common. Those with no compressor have the plain rotation.
struct Layers {
  CompressedAttentionSpec attention;
  RotarySpec compressed_rotary;
  IndexerSpec indexer;
  MoeSpec moe;

  LayerSpec layer(int ratio, bool indexed, int routed_tokens) const {
    CompressedAttentionSpec own = attention;
    own.ratio = ratio;
    if (ratio > 0) own.rotary = compressed_rotary;
    if (indexed) own.indexer = indexer;
    MoeSpec experts = moe;
    experts.routed_tokens = routed_tokens;
    experts.choice_bias = routed_tokens == 0;
    return {own, experts};
  }
};

void check_attention(const CompressedAttentionSpec& attention, int rotary_dim, const Json& groups,
                     const Json& rotated) {
  if (attention.heads % attention.groups != 0)
    throw groups.invalid(format("a divisor of the {} attention heads", attention.heads));
  if (attention.group_width() > kMaxWidth) throw groups.invalid("large enough for a group's matrix");
  if (rotary_dim == 0 || rotary_dim % 2 != 0 || rotary_dim > std::min(attention.head_dim, kMaxHeadDim))
    throw rotated.invalid(format("such that an even part of a head of {} is rotated", attention.head_dim));
}

MoeSpec completed(MoeSpec moe, const Json& shared, double scale, double limit) {
  if (shared && !shared.equals(1)) throw shared.unsupported("Only 1 is supported there.");
  moe.routing.root_softplus = moe.routing.normalize = true;
  moe.routing.scale = static_cast<float>(scale);
  moe.shared_width = moe.width;
  moe.activation = {Activation::kSilu, static_cast<float>(limit)};
  return moe;
}

StreamsSpec read_streams(const Json& count, const Json& iterations, const Json& eps) {
  return {.count = read_stream_count(count, 4),
          .iterations = iterations.size_or(20, kMostIterations),
          .eps = static_cast<float>(eps.number_or(1e-6, 1e-30, 1))};
}

// YaRN changes no magnitude in this family, unless the config says so.
RotarySpec rotary_with(const Json& parameters, const Json& theta, double usual_theta, int dim, int positions) {
  nlohmann::json own = parameters.keys().empty() ? nlohmann::json::object() : nlohmann::json::parse(parameters.dump());
  own["rope_theta"] = theta.number_or(usual_theta, 1.001, 1e30);
  own.erase("partial_rotary_factor");
  own.emplace("attention_factor", 1);
  return read_rotary(Json::parse(nlohmann::json{{"rope_parameters", own}}.dump(), "config.json"), dim, positions);
}

// transformers saves a block of settings for each of the two tables. The published configs have one, for the second.
void read_rotation(const HfConfig& config, int dim, Layers& layers, ModelConfig& model) {
  const Json parameters = config["rope_scaling"].or_else(config["rope_parameters"]);
  const Json plain = parameters["main"];
  const Json compressed = plain ? parameters["compress"] : parameters;
  const Json theta = config["compress_rope_theta"];
  layers.attention.rotary =
      rotary_with(plain, plain["rope_theta"].or_else(config["rope_theta"]), 1e4, dim, model.max_positions);
  layers.compressed_rotary =
      rotary_with(compressed, plain ? compressed["rope_theta"].or_else(theta) : theta, 1.6e5, dim, model.max_positions);
  model.max_positions = layers.compressed_rotary.max_positions;
}

Layers read_common(const HfConfig& config, ModelConfig& model) {
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (config[key].boolean_or(false)) throw config[key].unsupported("This family has no biases.");
  }
  if (const Json kv_heads = config["num_key_value_heads"]; kv_heads && !kv_heads.equals(1))
    throw kv_heads.unsupported("Only 1 is supported there.");
  if (const Json normalize = config["norm_topk_prob"]; !normalize.boolean_or(true))
    throw normalize.unsupported("transformers and vLLM disagree on what that means for this family.");
  check_choice(config["scoring_func"], {"sqrtsoftplus"});
  check_choice(config["topk_method"], {"noaux_tc"});

  Layers layers{.attention = {.heads = config["num_attention_heads"].size_or(64, kMaxCount),
                              .head_dim = config["head_dim"].size_or(512, kMaxLatentDim),
                              .query_rank = config["q_lora_rank"].size_or(1024, kMaxWidth),
                              .groups = config["o_groups"].size_or(8, kMaxCount),
                              .group_rank = config["o_lora_rank"].size_or(1024, kMaxWidth),
                              .window = config["sliding_window"].size_or(128, kMaxWidth)}};
  const int head_dim = layers.attention.head_dim;
  const Json share = config["partial_rotary_factor"];
  const Json rotated = share.or_else(config["qk_rope_head_dim"]);
  const int dim = share ? static_cast<int>(head_dim * share.number(0, 1)) : rotated.size_or(head_dim / 8, kMaxWidth);
  check_attention(layers.attention, dim, config["o_groups"], rotated);
  read_rotation(config, dim, layers, model);
  layers.indexer = read_indexer({config["index_n_heads"], config["index_head_dim"], config["index_topk"]}, dim,
                                {.heads = 64, .dim = 128, .budget = 512});

  const Json experts = config["n_routed_experts"].or_else(config["num_local_experts"]);
  const Json width = config["moe_intermediate_size"].or_else(config["intermediate_size"]);
  const Json chosen = config["num_experts_per_tok"];
  layers.moe = completed(
      {.routing = {.experts = experts.size_or(256, kMaxExperts), .chosen = chosen.size_or(6, kMaxChosenExperts)},
       .width = width.size_or(2048, kMaxWidth)},
      config["n_shared_experts"], config["routed_scaling_factor"].number_or(1.5, 1e-6, 1e6),
      config["swiglu_limit"].number_or(10, 1e-6, 1e30));
  check_routing(layers.moe.routing, chosen, config["n_group"]);
  return layers;
}

int listed_ratio(const Json& ratio) {
  if (!ratio.equals(0) && !ratio.equals(kIndexedRatio) && !ratio.equals(kHeavyRatio))
    throw ratio.unsupported(format("Only 0, {} and {} are supported there.", kIndexedRatio, kHeavyRatio));
  return ratio.count_or(0, kHeavyRatio);
}

// Each layer's kind, as the ratio that stands for it in the published configs.
std::vector<int> read_kinds(const HfConfig& config, int layers) {
  std::vector<int> kinds(layers);
  for (int layer = 0; layer < layers; ++layer)
    kinds[layer] = layer >= 2 && layer % 2 == 1 ? kIndexedRatio : kHeavyRatio;
  for (int layer = 0; const Json& ratio : items_by_layer(config["compress_ratios"], layers))
    kinds[layer++] = listed_ratio(ratio);
  for (int layer = 0; const Json& type : items_by_layer(config["layer_types"], layers)) {
    check_choice(type, {"sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"});
    const std::string& name = type.string();
    kinds[layer++] = name == "sliding_attention" ? 0 : name.starts_with("heavily") ? kHeavyRatio : kIndexedRatio;
  }
  return kinds;
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  config.read_sizes({.vocab_size = 129280, .num_layers = 43, .max_positions = 1 << 20, .eos_token_id = 1}, model);
  model.streams = read_streams(config["hc_mult"], config["hc_sinkhorn_iters"], config["hc_eps"]);
  const Layers layers = read_common(config, model);
  const auto rate = [&](const char* older_key, const char* kind, int usual) {
    return config[older_key].or_else(config["compress_rates"][kind]).size_or(usual, kMostRatio);
  };
  const std::map<int, int> ratios{
      {0, 0},
      {kIndexedRatio, rate("compress_rate_csa", "compressed_sparse_attention", kIndexedRatio)},
      {kHeavyRatio, rate("compress_rate_hca", "heavily_compressed_attention", kHeavyRatio)}};
  const std::vector<int> kinds = read_kinds(config, model.num_layers());
  const std::vector<Json> mlp_types = items_by_layer(config["mlp_layer_types"], model.num_layers());
  for (const Json& type : mlp_types) check_choice(type, {"hash_moe", "moe"});
  const int hashing_layers = config["num_hash_layers"].count_or(3, kMaxCount);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    const bool hashes = mlp_types.empty() ? layer < hashing_layers : mlp_types[layer].string() == "hash_moe";
    model.layers[layer] =
        layers.layer(ratios.at(kinds[layer]), kinds[layer] == kIndexedRatio, hashes ? model.vocab_size : 0);
  }
  if (config["num_nextn_predict_layers"].count_or(1, kMaxCount) > 0) model.mtp_layer = layers.layer(0, false, 0);
  model.tensors.alias = std::bind_front(folder_alias, format("model.layers.{}.", model.num_layers()));
  model.tensors.skipped_prefixes = {"mtp."};
  model.tensors.integer_endings = {".tid2eid"};
}

// The file has a limit for each layer, and for its routed and its shared experts.
double read_limit(const GgufConfig& config, int layers) {
  const Json routed = config.list("swiglu_clamp_exp");
  if (!routed) throw routed.invalid("a list");
  const double limit = items_by_layer(routed, layers)[0].number(1e-6, 1e30);
  for (const Json& list : {routed, config.list("swiglu_clamp_shexp")}) {
    for (const Json& other : items_by_layer(list, layers)) {
      if (!other.equals(limit)) throw other.unsupported("All experts must have the same limit.");
    }
  }
  return limit;
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  config.read_sizes(model);
  model.streams = read_streams(config["hyper_connection.count"], config["hyper_connection.sinkhorn_iterations"],
                               config["hyper_connection.epsilon"]);
  Layers layers{.attention = {.heads = config["attention.head_count"].size(kMaxCount),
                              .head_dim = config["attention.key_length"].size(kMaxLatentDim),
                              .query_rank = config["attention.q_lora_rank"].size(kMaxWidth),
                              .groups = config["attention.output_group_count"].size(kMaxCount),
                              .group_rank = config["attention.output_lora_rank"].size(kMaxWidth),
                              .window = config["attention.sliding_window"].size(kMaxWidth)}};
  const int dim = config["rope.dimension_count"].size(kMaxWidth);
  check_attention(layers.attention, dim, config["attention.output_group_count"], config["rope.dimension_count"]);
  layers.attention.rotary = plain_rotary(config["rope.freq_base"].number_or(1e4, 1.001, 1e30), dim);
  layers.compressed_rotary = config.read_rotation(dim, model, /*scales_scores=*/false, /*truncates=*/true,
                                                  "attention.compress_rope_freq_base");
  layers.compressed_rotary.magnitude = 1;
  layers.indexer = read_indexer(config, dim);
  if (const Json gating = config["expert_gating_func"]; gating && !gating.equals(kRootSoftplus))
    throw gating.unsupported(format("Only {} is supported in this family.", kRootSoftplus));
  if (const Json normalize = config["expert_weights_norm"]; !normalize.boolean_or(true))
    throw normalize.unsupported("Only true is supported in this family.");
  layers.moe = completed(config.read_experts(), config["expert_shared_count"],
                         config["expert_weights_scale"].number(1e-6, 1e6), read_limit(config, model.num_layers()));

  const Json listed = config.list("attention.compress_ratios");
  if (!listed) throw listed.invalid("a list");
  const int hashing_layers = config["hash_layer_count"].count_or(0, kMaxCount);
  for (int layer = 0; const Json& item : items_by_layer(listed, model.num_layers())) {
    const int ratio = listed_ratio(item);
    model.layers[layer] = layers.layer(ratio, ratio == kIndexedRatio, layer < hashing_layers ? model.vocab_size : 0);
    ++layer;
  }
  model.tensors.integer_endings = {"_tid2eid.weight"};
}

// The usual keys give the scaling of the layers with a compressor, and the theta of those without.
GgufExtras gguf_extras(const ModelConfig& model) {
  const CompressedAttentionSpec& first = *model.first<CompressedAttentionSpec>();
  const MoeSpec& moe = *model.first<MoeSpec>();
  AttentionSpec described{.heads = first.heads, .kv_heads = 1, .head_dim = first.head_dim, .rotary = first.rotary};
  RotarySpec& compressed = described.rotary;
  double plain_theta = first.rotary.theta;
  IndexerSpec indexer{.heads = 1, .dim = first.head_dim, .budget = 1};  // a file has these keys even if no layer does
  std::vector<int> ratios;
  int hashing_layers = 0;
  for (const LayerSpec& layer : model.layers) {
    const auto& attention = std::get<CompressedAttentionSpec>(layer.attention);
    ratios.push_back(attention.indexer ? kIndexedRatio : attention.ratio > 0 ? kHeavyRatio : 0);
    if (attention.ratio > 0) compressed = attention.rotary;
    if (attention.ratio == 0) plain_theta = attention.rotary.theta;
    indexer = attention.indexer.value_or(indexer);
    hashing_layers += std::get<MoeSpec>(layer.mlp).routed_tokens > 0 ? 1 : 0;
  }
  // That is the magnitude which needs no key. Readers of this architecture leave it out.
  if (compressed.scaling == RotarySpec::Scaling::kYarn)
    compressed.magnitude = static_cast<float>(yarn_growth(compressed.factor));
  const std::vector<double> limits(model.layers.size(), moe.activation.limit);
  return {.keys = {{"rope.freq_base", plain_theta},
                   {"attention.compress_rope_freq_base", compressed.theta},
                   {"attention.compress_ratios", ratios},
                   {"attention.sliding_window", first.window},
                   {"attention.q_lora_rank", first.query_rank},
                   {"attention.output_group_count", first.groups},
                   {"attention.output_lora_rank", first.group_rank},
                   {"attention.indexer.head_count", indexer.heads},
                   {"attention.indexer.key_length", indexer.dim},
                   {"attention.indexer.top_k", indexer.budget},
                   {"expert_gating_func", kRootSoftplus},
                   {"expert_shared_count", 1},
                   {"expert_weights_norm", true},
                   {"expert_weights_scale", double{moe.routing.scale}},
                   {"swiglu_clamp_exp", limits},
                   {"swiglu_clamp_shexp", limits},
                   {"hash_layer_count", hashing_layers},
                   {"hyper_connection.count", model.streams.count},
                   {"hyper_connection.sinkhorn_iterations", model.streams.iterations},
                   {"hyper_connection.epsilon", double{model.streams.eps}},
                   {"embedding_length_out", model.stream_width()}},
          .attention = described};
}

}  // namespace
}  // namespace deepseek_v4

Family deepseek_v4_family() {
  return {.model_types = {"deepseek_v4"},
          .read_hf = deepseek_v4::read_hf,
          .gguf_architecture = "deepseek4",
          .read_gguf = deepseek_v4::read_gguf,
          .writes_gguf = {.extras = deepseek_v4::gguf_extras}};
}

}  // namespace anywarp
