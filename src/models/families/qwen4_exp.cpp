// Qwen3.8-Flash-Next: Qwen3.5's recurrent layers and experts, with sparse attention between them, four gated residual
// streams in place of the layers' norms, and embeddings of n-grams.
#include <algorithm>

#include "core/math.h"
#include "core/split_mix.h"
#include "models/config/recurrent.h"
#include "models/config/sparse.h"
#include "models/families/list.h"

namespace anywarp {
namespace qwen4_exp {
namespace {

constexpr std::string_view kArchitecture = "qwen4exp";
constexpr int kMostNgramSize = 8;
constexpr int kMostNgramHeads = 64;
constexpr int kMostRatio = 256;
constexpr int64_t kMostRows = int64_t{1} << 40;

// The text model's norms are stored less one, but for the gated one. The draft head, which is asked for as
// `head_layer`, is apart.
void folder_alias(const std::string& head_layer, const IndexerSpec& indexer, Alias& alias) {
  if (alias.name.starts_with("visual.")) return;
  const bool is_norm = alias.name.ends_with("norm.weight") || alias.name.find(".ple.norm_") != std::string::npos;
  if (is_norm && !alias.name.ends_with("linear_attn.norm.weight"))
    alias.restore = [](float stored) { return 1 + stored; };
  alias.find_in("indexer.index_qk_proj",
                {{"indexer.q_proj", int64_t{indexer.heads} * indexer.dim}, {"indexer.k_proj", indexer.dim}});
  for (const auto& [usual, own] : {std::pair{"enorm.", "mtp.pre_fc_norm_embedding."},
                                   {"hnorm.", "mtp.pre_fc_norm_hidden."},
                                   {"e_proj.", "mtp.fc_embedding."},
                                   {"h_proj.", "mtp.fc_hidden."},
                                   {"hyper_connection_mixer.", "mtp.hyper_connection_mixer."},
                                   {"", "mtp.layers.0."}})
    alias.rename(head_layer + usual, own);
}

// `indexer` has its budget in tokens.
SpanAttentionSpec over_spans(const AttentionSpec& attention, IndexerSpec indexer, int ratio, const Json& budget) {
  if (indexer.budget % ratio != 0) throw budget.invalid(format("a multiple of the indexer's ratio, {}", ratio));
  indexer.budget /= ratio;
  return {attention.heads, attention.kv_heads, attention.head_dim, attention.rotary, attention.qkv_bias, ratio,
          indexer};
}

StreamsSpec read_streams(const Json& count, const Json& rank) {
  return {.count = read_stream_count(count, 4), .gate_rank = rank.size_or(320, kMaxWidth), .head_norms_all = true};
}

int64_t prime_from(int64_t number) {
  const auto is_prime = [](int64_t candidate) {
    int64_t divisor = 2;
    while (divisor * divisor <= candidate && candidate % divisor != 0) ++divisor;
    return candidate >= 2 && divisor * divisor > candidate;
  };
  while (!is_prime(number)) ++number;
  return number;
}

// Each head has a prime number of rows, the next after those of the head before it. Multipliers are odd, and so small
// that a token times one fits 63 bits.
void read_ngram_layers(const HfConfig& config, ModelConfig& model) {
  constexpr uint64_t kSeedStep = 10007;
  std::set<int64_t> layers;
  for (const Json& number : config["ple_layer_ids"].items()) layers.insert(number.integer(1, model.num_layers()) - 1);
  if (layers.empty()) return;
  const auto size = static_cast<int>(config["ngram_size"].integer_or(3, 2, kMostNgramSize));
  const int heads = (size - 1) * config["heads_per_ngram"].size_or(8, kMostNgramHeads);
  const int width = config["ple_embed_dim"].size_or(model.hidden_size, kMaxWidth);
  if (width % heads != 0) throw config["ple_embed_dim"].invalid(format("a multiple of the {} heads of n-grams", heads));
  const Json ends = config["eos_token_id"];
  const Json end = ends.is_list() && !ends.items().empty() ? ends.items()[0] : ends;
  auto seed = static_cast<uint64_t>(config["seed"].integer_or(1234, 0, INT64_MAX));
  int64_t prime = config["ngram_vocab_size_base"].size_or(20'000'000, INT32_MAX) - 1;
  for (const int64_t layer : layers) {
    NgramSpec ngrams{.head_dim = width / heads,
                     .shards = config["split_ngram_parts"].size_or(512, kMaxCount),
                     .taps = config["ple_conv_kernel_size"].size_or(4, kMaxTaps),
                     .end_token = end.integer(0, model.vocab_size - 1)};
    for (int back = 0; back < size; ++back)
      ngrams.multipliers.push_back(
          static_cast<int64_t>(2 * (split_mix64(seed, back + 2) % (INT64_MAX / model.vocab_size / 2)) + 1));
    seed += kSeedStep;
    for (int head = 0; head < heads; ++head) {
      ngrams.head_offsets.push_back(ngrams.rows);
      ngrams.head_rows.push_back(prime = prime_from(prime + 1));
      ngrams.rows += prime;
    }
    ngrams.rows = round_up(ngrams.rows, config["make_ngram_vocab_size_divisible_by"].size_or(128, kMaxWidth));
    model.layers[layer].ngrams = ngrams;
    for (const char* of_training : {"hashstats_", "token_lookup"})
      model.tensors.skipped_prefixes.push_back(format("model.layers.{}.ple.ple_embedding.{}", layer, of_training));
  }
}

MoeSpec read_experts(const HfConfig& config) {
  const Json chosen = config["num_experts_per_tok"];
  const Routing routing{.experts = config["num_experts"].size_or(512, kMaxExperts),
                        .chosen = chosen.size_or(10, kMaxChosenExperts),
                        .normalize = config["norm_topk_prob"].boolean_or(true)};
  check_routing(routing, chosen, config["n_group"]);
  return {.routing = routing,
          .width = config["moe_intermediate_size"].size_or(512, kMaxWidth),
          .shared_width = config["shared_expert_intermediate_size"].size_or(512, kMaxWidth),
          .shared_name = "shared_expert",
          .shared_gate = true};
}

void read_hf(const HfConfig& config, ModelConfig& model) {
  const HfDefaults defaults{.vocab_size = 248320,
                            .hidden_size = 2048,
                            .num_layers = 40,
                            .num_heads = 16,
                            .num_kv_heads = 2,
                            .head_dim = 256,
                            .max_positions = 32768,
                            .rotary = {.share = 1}};
  config.read_sizes(defaults, model);
  model.streams = read_streams(config["hc_count"], config["hc_lowrank"]);
  AttentionSpec dense = config.read_attention(defaults, model);
  dense.qkv_bias = config["attention_bias"].boolean_or(false);
  if (const Json key_heads = config["indexer_kv_heads"]; !key_heads.equals(1)) throw key_heads.invalid("1");
  const Json budget = config["indexer_budget"];
  const SpanAttentionSpec attention = over_spans(
      dense, read_indexer({config["indexer_n_heads"], config["indexer_head_dim"], budget}, dense.rotary.dim()),
      config["indexer_compress_ratio"].size(kMostRatio), budget);

  GatedDeltaSpec recurrent{read_delta_heads(config)};
  const Json gate = config["output_gate_type"];
  check_choice(gate, {"sigmoid", "silu"});
  recurrent.heads.sigmoid_gate = gate && gate.string() == "sigmoid";

  const MoeSpec moe = read_experts(config);
  model.set_all_layers({attention, moe});
  const std::vector<Json> types = items_by_layer(config["layer_types"], model.num_layers());
  for (const Json& type : types)
    check_choice(type, {"linear_attention", "full_attention", "qwen_sparse_attention", "indexed_attention"});
  const int interval = config["full_attention_interval"].size_or(4, kMaxCount);
  for (int layer = 0; layer < model.num_layers(); ++layer) {
    if (types.empty() ? (layer + 1) % interval != 0 : types[layer].string() == "linear_attention")
      model.layers[layer].attention = recurrent;
  }
  model.tensors.skipped_prefixes = {"visual.", "mtp.", "hyper_connection_mixer.block_inject_weight."};
  model.tensors.integer_endings = {".layer_multipliers", ".ngram_heads_vocab_sizes", ".ngram_heads_offsets"};
  read_ngram_layers(config, model);
  if (config["mtp_num_hidden_layers"].count_or(0, kMaxCount) > 0) model.mtp_layer = {attention, moe};
  model.tensors.alias =
      std::bind_front(folder_alias, format("model.layers.{}.", model.num_layers()), attention.indexer);
}

// A file has room for the table of one layer.
void read_ngram_layer(const GgufConfig& config, ModelConfig& model) {
  const Json listed = config.list("ple.layers");
  const std::vector<Json> layers = listed.items();
  if (layers.empty()) return;
  if (layers.size() > 1) throw listed.unsupported("Only one layer may have n-grams in a GGUF file.");
  const auto size = static_cast<int>(config["ple.ngram_size"].integer(2, kMostNgramSize));
  const int heads = (size - 1) * config["ple.heads_per_ngram"].size(kMostNgramHeads);
  const auto integers = [&](const char* key, int count, int64_t most) {
    const Json list = config.list(key);
    std::vector<int64_t> values;
    for (const Json& item : list.items()) values.push_back(item.integer(0, most));
    if (std::ssize(values) != count) throw list.invalid(format("a list of {} numbers", count));
    return values;
  };
  model.layers[layers[0].integer(0, model.num_layers() - 1)].ngrams = {
      .multipliers = integers("ple.layer_multipliers", size, INT64_MAX),
      .head_rows = integers("ple.head_vocab_sizes", heads, kMostRows),
      .head_offsets = integers("ple.head_offsets", heads, kMostRows),
      .rows = config.rows_of("per_layer_token_embd.weight"),
      .head_dim = config["embedding_length_per_layer_input"].size(kMaxWidth / heads),
      .taps = config["ple.conv_kernel"].size(kMaxTaps),
      .end_token = config["ple.eos_token_id"].integer(0, model.vocab_size - 1)};
}

// Newer converters merge the matrices that read one input.
std::function<void(Alias&)> gguf_alias(const GgufConfig& config, const ModelConfig& model) {
  const auto has = [&](const char* tensor) { return config.has_tensor(format("blk.0.{}.weight", tensor)); };
  const GatedDeltaSpec* const recurrent = model.first<GatedDeltaSpec>();
  return [of_relative = model.tensors.alias, streams = model.streams,
          head = format("model.layers.{}.", model.num_layers()),
          heads = recurrent != nullptr ? recurrent->heads : DeltaHeads{}, merges_gates = has("hc_attn_down_inject"),
          merges_inputs = has("attn_qkv_gate"), merges_steps = has("ssm_beta_alpha")](Alias& alias) {
    of_relative(alias);
    if (alias.name.ends_with(".ngram_embedding.weight")) alias.name = "embed_tokens_per_layer.weight";
    alias.rename(head + "hyper_connection_mixer", head + "shared_head.mixer");
    if (merges_gates)
      alias.find_in("connection.down_inject", {{"connection.input_mix_weight_down", streams.gate_rank},
                                               {"connection.block_inject_weight", streams.count}});
    if (merges_inputs)
      alias.find_in("in_proj_qkv_z.", {{"in_proj_qkv.", heads.channels()}, {"in_proj_z.", heads.value_width()}});
    if (merges_steps)
      alias.find_in("in_proj_b_a.", {{"in_proj_b.", heads.value_heads}, {"in_proj_a.", heads.value_heads}});
  };
}

void read_gguf(const GgufConfig& config, ModelConfig& model) {
  qwen3_5_moe_family().read_gguf(config, model);
  model.streams = read_streams(config["hyper_connection.count"], config["hyper_connection.low_rank"]);
  model.streams.head_has_one_matrix = true;
  const std::vector<int> ratios = config.per_layer("attention.compress_ratios", model, 0, kMostRatio);
  const auto adapt = [&](LayerSpec& layer, int ratio) {
    if (const auto* const dense = std::get_if<AttentionSpec>(&layer.attention)) {
      if (ratio == 0) throw config["attention.compress_ratios"].invalid("positive for each layer of attention");
      layer.attention =
          over_spans(*dense, read_indexer(config, dense->rotary.dim()), ratio, config["attention.indexer.top_k"]);
    } else {
      std::get<GatedDeltaSpec>(layer.attention).heads.sigmoid_gate = true;
    }
  };
  for (int layer = 0; layer < model.num_layers(); ++layer) adapt(model.layers[layer], ratios[layer]);
  if (model.mtp_layer) adapt(*model.mtp_layer, std::ranges::max(ratios));
  read_ngram_layer(config, model);
  model.tensors.alias = gguf_alias(config, model);
}

// The table's shards become one tensor. Constants of the hash that the source stores replace the config's.
void place_ngrams(const NgramSpec& ngrams, gguf::Target& target) {
  for (const auto& [tensor, key] : {std::pair{".layer_multipliers", "layer_multipliers"},
                                    {".ngram_heads_vocab_sizes", "head_vocab_sizes"},
                                    {".ngram_heads_offsets", "head_offsets"}}) {
    if (target.name.ends_with(tensor)) target.key = format("{}.ple.{}", kArchitecture, key);
  }
  if (target.name.find(".ngram_embedding.") == std::string::npos) return;
  constexpr std::string_view kShard = ".shard_";
  if (const size_t at = target.name.find(kShard); at != std::string::npos)
    target.first_row = std::stoi(target.name.substr(at + kShard.size())) * ceil_div(ngrams.rows, ngrams.shards);
  target.name = "embed_tokens_per_layer.weight";
  target.shape[0] = ngrams.rows;
}

void describe_ngrams(int layer, const NgramSpec& ngrams, GgufExtras& extras) {
  const auto size = static_cast<int>(ngrams.multipliers.size());
  extras.keys.insert({{"ple.layers", std::vector{layer}},
                      {"ple.ngram_size", size},
                      {"ple.heads_per_ngram", static_cast<int>(ngrams.head_rows.size()) / (size - 1)},
                      {"ple.conv_kernel", ngrams.taps},
                      {"ple.eos_token_id", static_cast<int>(ngrams.end_token)},
                      {"ple.layer_multipliers", ngrams.multipliers},
                      {"ple.head_vocab_sizes", ngrams.head_rows},
                      {"ple.head_offsets", ngrams.head_offsets},
                      {"embedding_length_per_layer_input", ngrams.head_dim}});
  extras.place = [usual = extras.place, ngrams](gguf::Target& target) {
    usual(target);
    place_ngrams(ngrams, target);
  };
}

// Qwen3.5's keys describe it as if its attention were dense.
GgufExtras gguf_extras(const ModelConfig& model) {
  const SpanAttentionSpec& sparse = *model.first<SpanAttentionSpec>();
  const AttentionSpec dense{sparse.heads, sparse.kv_heads, sparse.head_dim, sparse.rotary};
  ModelConfig relative = model;
  std::vector<int> ratios;
  for (LayerSpec& layer : relative.layers) {
    ratios.push_back(std::holds_alternative<SpanAttentionSpec>(layer.attention) ? sparse.ratio : 0);
    if (ratios.back() > 0) layer.attention = dense;
  }
  GgufExtras extras = qwen3_5_moe_family().writes_gguf.extras(relative);
  extras.attention = dense;
  extras.keys.insert({{"hyper_connection.count", model.streams.count},
                      {"hyper_connection.low_rank", model.streams.gate_rank},
                      {"attention.compress_ratios", ratios},
                      {"attention.indexer.head_count", sparse.indexer.heads},
                      {"attention.indexer.key_length", sparse.indexer.dim},
                      {"attention.indexer.top_k", sparse.indexer.budget * sparse.ratio}});
  const auto layer = std::ranges::find_if(model.layers, [](const LayerSpec& one) { return one.ngrams.has_value(); });
  if (layer != model.layers.end())
    describe_ngrams(static_cast<int>(layer - model.layers.begin()), layer->ngrams.value(), extras);
  return extras;
}

}  // namespace
}  // namespace qwen4_exp

Family qwen4_exp_family() {
  return {.model_types = {"qwen4_exp", "qwen4_exp_text"},
          .read_hf = qwen4_exp::read_hf,
          .gguf_architecture = qwen4_exp::kArchitecture,
          .read_gguf = qwen4_exp::read_gguf,
          .writes_gguf = {.extras = qwen4_exp::gguf_extras}};
}

}  // namespace anywarp
