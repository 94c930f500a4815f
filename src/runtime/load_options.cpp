#include "runtime/load_options.h"

#include <algorithm>

#include "formats/quantize/quantizing_checkpoint.h"
#include "models/config/overrides.h"
#include "runtime/parallel/shard_planner.h"
#include "runtime/parallel/stage_planner.h"
#include "runtime/stages.h"
#include "runtime/vision/vision_source.h"

namespace anywarp {
namespace {

constexpr int kDefaultSequences = 16;
constexpr int kMaxSequences = 1024;
constexpr int kMaxReplicas = 64;
constexpr int kPoolingSequences = 256;  // texts are short, and all their tokens come at once

int sequences_of(const LoadOptions& options) {
  return options.max_num_seqs > 0 ? options.max_num_seqs : kDefaultSequences;
}

// An encoder's step must hold its longest text whole.
void fit_to_pooling(const ModelConfig& config, const LoadOptions& options, RunsOn where, Limits& limits) {
  const int usual = config.pooling.value().usual_positions;
  if (options.max_model_len == 0 && usual > 0) limits.positions = std::min(limits.positions, usual);
  int tokens = config.encoder ? (where == RunsOn::kGpu ? 8192 : 512) : limits.batch_tokens;
  if (options.max_num_batched_tokens > 0) tokens = std::min(tokens, options.max_num_batched_tokens);
  if (options.max_num_seqs == 0) limits.sequences = std::min(kPoolingSequences, tokens);
  limits.batch_tokens = std::max({tokens, limits.sequences, config.encoder ? limits.positions : 0});
  limits.logit_rows = limits.sequences;
}

Model open_with(const fs::path& path, const LoadOptions& options, std::string_view overrides) {
  return options.random_weights ? random_model(path, overrides, /*plain=*/options.quantize.has_value())
                                : open_model(path, options.lora, overrides);
}

// A sentence with the overrides that would allow max_model_len, or nothing. They are tried first, because some families
// and settings bound the context in other ways.
std::string yarn_advice(const fs::path& path, const LoadOptions& options, const ModelConfig& config) {
  if (options.max_model_len <= 0 || options.max_model_len > kMaxPositions) return {};
  const RotarySpec* rotary = nullptr;
  for (const LayerSpec& layer : config.layers) {
    const auto* plain = std::get_if<AttentionSpec>(&layer.attention);
    if (plain != nullptr && plain->window == 0) rotary = &plain->rotary;
  }
  if (const auto* latent = config.first<LatentAttentionSpec>()) rotary = &latent->rotary;
  if (const auto* spans = config.first<SpanAttentionSpec>()) rotary = &spans->rotary;
  if (const auto* windowed = config.first<AttentionSpec>(); windowed != nullptr && rotary == nullptr)
    rotary = &windowed->rotary;
  if (rotary == nullptr) return {};
  const std::string overrides = overrides_with_yarn(options.hf_overrides, *rotary, options.max_model_len);
  if (overrides.empty() || open_with(path, options, overrides).config.max_positions < options.max_model_len) return {};
  return format(
      " Or stretch the model with YaRN, which can make short texts worse, and for which its publisher may give other "
      "values: --hf-overrides '{}'",
      overrides);
}

}  // namespace

void check_options(const LoadOptions& options) {
  require(options.dtype == "auto" || parse_float_dtype(options.dtype),
          "There is no dtype called '{}'. Use auto, float32, float16 or bfloat16.", options.dtype);
  require(parse_cache_format(options.kv_cache_dtype).has_value(),
          "There is no kv_cache_dtype called '{}'. Use auto, fp8 or int8.", options.kv_cache_dtype);
  require(options.max_num_seqs >= 0 && options.max_num_seqs <= kMaxSequences, "max_num_seqs is {}. Use 1 to {}.",
          options.max_num_seqs, kMaxSequences);
  require(options.gpu_memory_utilization >= 0 && options.gpu_memory_utilization <= 1,
          "gpu_memory_utilization is {}. Use a share above 0 and at most 1.", options.gpu_memory_utilization);
  require(options.kv_cache_memory_bytes >= 0, "kv_cache_memory_bytes is {}. Use a size above 0.",
          options.kv_cache_memory_bytes);
  require(options.host_memory_bytes >= 0, "host_memory_bytes is {}. Use a size above 0.", options.host_memory_bytes);
  const int sequences = sequences_of(options);
  require(options.max_num_batched_tokens == 0 || options.max_num_batched_tokens >= sequences,
          "max_num_batched_tokens is {}, but a step holds a token of each of {} sequences. Use at least that, or "
          "lower max_num_seqs.",
          options.max_num_batched_tokens, sequences);
  require(
      options.experts == "auto" || options.experts == "layers" || options.experts == "cpu" || options.experts == "gpu",
      "Experts cannot be placed on '{}'. Use auto, layers, cpu or gpu.", options.experts);
  require(options.tensor_parallel_size >= 1 && options.tensor_parallel_size <= kMaxRanks,
          "tensor_parallel_size is {}. Use 1 to {}.", options.tensor_parallel_size, kMaxRanks);
  const int most_stages = kMaxRanks / options.tensor_parallel_size;
  require(options.pipeline_parallel_size >= 1 && options.pipeline_parallel_size <= most_stages,
          "pipeline_parallel_size is {}. Use 1 to {}.", options.pipeline_parallel_size, most_stages);
  asked_layer_counts(options);
  require(options.data_parallel_size >= 1 && options.data_parallel_size <= kMaxReplicas,
          "data_parallel_size is {}. Use 1 to {}.", options.data_parallel_size, kMaxReplicas);
  require(options.data_parallel_size == 1 || !options.mpi,
          "The replicas of data_parallel_size are in one process. Leave MPI out, or start a job for each replica.");
  require(
      options.ranks() > 1 || options.data_parallel_size > 1 || options.device.find(',') == std::string::npos,
      "The device '{}' is a list. Set --tensor-parallel-size or --pipeline-parallel-size to {}, or name one device.",
      options.device, split(options.device, ',').size());
  require(options.num_speculative_tokens >= 0 && options.num_speculative_tokens <= kMaxDrafts,
          "num_speculative_tokens is {}. Use 1 to {}.", options.num_speculative_tokens, kMaxDrafts);
  require(options.num_speculative_tokens == 0 || options.speculative != "off",
          "num_speculative_tokens is {}, but speculative is off. Leave one of them out.",
          options.num_speculative_tokens);
  if (options.quantize) find_mix(*options.quantize);
}

Model check_and_open(const fs::path& path, const LoadOptions& options) {
  check_options(options);
  Model model = open_with(path, options, options.hf_overrides);
  override_generation_config(options.override_generation_config, model.config.vocab_size, model.config.generation);
  const int longest = model.config.max_positions;
  if (options.max_model_len < 0 || options.max_model_len > longest)
    throw Error(Status::kInvalidArgument,
                "max_model_len is {}, but the model is made for at most {} tokens. Use 1 to {}.{}",
                options.max_model_len, longest, longest, yarn_advice(path, options, model.config));
  model.config.fit_rotation(options.max_model_len > 0 ? options.max_model_len : longest);
  open_vision_source(model, path, options);  // first, so that the tower is not quantised
  require(!model.config.encoder || options.ranks() == 1,
          "An encoder cannot be split among ranks. Use --data-parallel-size in place of --{}-parallel-size.",
          options.tensor_parallel_size > 1 ? "tensor" : "pipeline");
  if (!options.quantize) return model;
  const bool tied = model.tied();
  model.checkpoint = std::make_unique<QuantizingCheckpoint>(std::move(model.checkpoint), find_mix(*options.quantize),
                                                            model.config.num_layers(), tied);
  return model;
}

ModelShare open_share(const fs::path& path, const LoadOptions& options, int rank) {
  ModelShare share{check_and_open(path, options)};
  share.drafts = open_draft_source(share, options);
  if (options.tensor_parallel_size == 1) return share;
  ShardPlanner planner;
  declare_model(share, std::bind_front(&ShardPlanner::observe, &planner));
  share.sharding = planner.plan(rank, options.tensor_parallel_size);
  return share;
}

DType dtype_of(const Model& model, const LoadOptions& options) {
  return parse_float_dtype(options.dtype).value_or(model.checkpoint->dtype());
}

Limits step_limits(const ModelConfig& config, const LoadOptions& options, RunsOn where, int most_drafts, int stages) {
  Limits limits{.sequences = sequences_of(options),
                .positions = options.max_model_len > 0 ? options.max_model_len : config.max_positions,
                .stages = stages};
  // A GPU needs long steps to fill its matrix units. The CPU does not, and a short step can be cancelled sooner.
  // Experts on the host are between: each needs a few dozen tokens to be worth reading.
  // A pipeline holds the activations of every step in flight, and shorter steps fill it sooner.
  const int usual = where == RunsOn::kGpu ? (stages > 1 ? 2048 : 4096) : where == RunsOn::kBoth ? 1024 : 256;
  int64_t tokens = std::min<int64_t>(usual, int64_t{limits.sequences} * limits.positions);
  if (options.max_num_batched_tokens > 0) tokens = std::min<int64_t>(tokens, options.max_num_batched_tokens);
  limits.batch_tokens = std::max(static_cast<int>(tokens), limits.sequences);
  limits.logit_rows = std::min(std::max(limits.sequences, 128), limits.batch_tokens);
  limits.drafts = std::min({limits.sequences * most_drafts, limits.logit_rows - 1, kMaxDrafts});
  // A core multiplies a few tokens in the time that it reads their weights. More cores share the same memory.
  const bool few_cores = where == RunsOn::kCpu && options.threads > 0 && options.threads < 4;
  limits.overhead_tokens = where == RunsOn::kGpu ? 128 : few_cores ? 4 * options.threads : 16;
  if (const auto* moe = config.first<MoeSpec>()) limits.overhead_tokens *= moe->routing.experts / moe->routing.chosen;
  if (config.pooling) fit_to_pooling(config, options, where, limits);
  return limits;
}

}  // namespace anywarp
