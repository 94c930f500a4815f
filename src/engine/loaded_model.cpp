#include "engine/loaded_model.h"

#include <algorithm>

#include "core/log.h"
#include "engine/memory_plan.h"
#include "formats/quantize/quantizing_checkpoint.h"

namespace anywarp {
namespace {

constexpr int kDefaultSequences = 16;
constexpr int kMaxSequences = 1024;
constexpr float kDefaultUtilization = 0.9F;

int sequences_of(const LoadOptions& options) {
  return options.max_num_seqs > 0 ? options.max_num_seqs : kDefaultSequences;
}

}  // namespace

void check_options(const LoadOptions& options) {
  require(options.dtype == "auto" || parse_float_dtype(options.dtype),
          "There is no dtype called '{}'. Use auto, float32, float16 or bfloat16.", options.dtype);
  require(options.max_num_seqs >= 0 && options.max_num_seqs <= kMaxSequences, "max_num_seqs is {}. Use 1 to {}.",
          options.max_num_seqs, kMaxSequences);
  require(options.gpu_memory_utilization >= 0 && options.gpu_memory_utilization <= 1,
          "gpu_memory_utilization is {}. Use a share above 0 and at most 1.", options.gpu_memory_utilization);
  require(options.kv_cache_memory_bytes >= 0, "kv_cache_memory_bytes is {}. Use a size above 0.",
          options.kv_cache_memory_bytes);
  const int sequences = sequences_of(options);
  require(options.max_num_batched_tokens == 0 || options.max_num_batched_tokens >= sequences,
          "max_num_batched_tokens is {}, but a step holds a token of each of {} sequences. Use at least that, or "
          "lower max_num_seqs.",
          options.max_num_batched_tokens, sequences);
  if (options.quantize) find_mix(*options.quantize);
}

std::unique_ptr<Checkpoint> check_and_open(const fs::path& path, const LoadOptions& options) {
  check_options(options);
  auto checkpoint = find_checkpoint(path, options.random_weights);
  const int longest = checkpoint->config().max_positions;
  require(options.max_model_len >= 0 && options.max_model_len <= longest,
          "max_model_len is {}, but the model is made for at most {} tokens. Use 1 to {}.", options.max_model_len,
          longest, longest);
  if (!options.quantize) return checkpoint;
  return std::make_unique<QuantizingCheckpoint>(std::move(checkpoint), find_mix(*options.quantize));
}

std::unique_ptr<Checkpoint> find_checkpoint(const fs::path& path, bool random_weights) {
  return (random_weights ? random_checkpoint : open_checkpoint)(path, Decoder::model_types());
}

Limits step_limits(const ModelConfig& config, const LoadOptions& options, bool on_gpu) {
  Limits limits{.sequences = sequences_of(options),
                .positions = options.max_model_len > 0 ? options.max_model_len : config.max_positions};
  // A GPU needs long steps to fill its matrix units. The CPU does not, and a short step can be cancelled sooner.
  int64_t tokens = std::min<int64_t>(on_gpu ? 4096 : 256, int64_t{limits.sequences} * limits.positions);
  if (options.max_num_batched_tokens > 0) tokens = std::min<int64_t>(tokens, options.max_num_batched_tokens);
  limits.batch_tokens = std::max(static_cast<int>(tokens), limits.sequences);
  limits.logit_rows = std::min(std::max(limits.sequences, 128), limits.batch_tokens);
  return limits;
}

LoadedModel::LoadedModel(const fs::path& path, const LoadOptions& options)
    : checkpoint(check_and_open(path, options)),
      opened(open_device(options.device, options.threads)),
      limits(step_limits(config(), options, device().is_gpu())),
      weights(*checkpoint, device(), parse_float_dtype(options.dtype).value_or(checkpoint->dtype())),
      decoder(weights, config()),
      runner(device(), decoder, weights.dtype(), config().vocab_size, limits) {
  checkpoint->check_all_used();
  const MemoryPlan plan = plan_memory(
      {.device = device().id(),
       .on_gpu = device().is_gpu(),
       .memory = device().memory(),
       .utilization = options.gpu_memory_utilization > 0 ? options.gpu_memory_utilization : kDefaultUtilization,
       .weight_bytes = weights.bytes(),
       .scratch_bytes = runner.scratch_bytes(),
       .page_bytes = runner.page_bytes(),
       .cache_bytes = options.kv_cache_memory_bytes,
       .sequences = limits.sequences,
       .positions = limits.positions,
       .positions_fixed = options.max_model_len > 0,
       .can_narrow = weights.dtype() == DType::kFloat32});
  limits.positions = plan.positions;
  limits.pages = plan.pages;
  log(LogLevel::kInfo, "{} in {} on {}: weights {}, cache {} for {} tokens, scratch {}. Rotary: {}.",
      config().model_type, weights.dtype(), device().id(), Bytes(weights.bytes()), Bytes(cache_bytes()),
      limits.pages * kPageTokens, Bytes(runner.scratch_bytes()), config().rotary.description);
  device().prepare_kernels([&] {
    runner.allocate(limits);
    weights.load(options.progress);
  });
  load_seconds = clock.seconds();
}

}  // namespace anywarp
