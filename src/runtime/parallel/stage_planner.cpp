#include "runtime/parallel/stage_planner.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "models/vision/vision.h"
#include "runtime/draft/draft_network.h"
#include "runtime/memory_plan.h"
#include "runtime/parallel/stage_cuts.h"
#include "runtime/placement.h"
#include "runtime/vision/vision_runner.h"

namespace anywarp {
namespace {

// Most tokens are a prompt's, and those skip the head.
constexpr double kHeadShareOfTokens = 0.1;

// The dry runs come after the cuts, so scratch is guessed: so many copies of a step's residual stream, and of logits.
constexpr double kScratchStreams = 16;
constexpr double kScratchLogits = 3;

// Why no stage can begin with that layer, or nothing.
std::string_view obstacle_to_cut(const ModelShare& share, int layer) {
  const ModelConfig& config = share.config;
  for (const LayerSpec& later : std::span(config.layers).subspan(layer)) {
    const auto* attention = std::get_if<AttentionSpec>(&later.attention);
    if (attention != nullptr && attention->cache_layer.value_or(layer) < layer)
      return "layers that share a cache stay together";
  }
  const auto* latent = std::get_if<LatentAttentionSpec>(&config.layers[layer].attention);
  if (latent != nullptr && latent->borrows_choice) return "layers that share an indexer stay together";
  if (share.vision && layer < std::ssize(share.vision->spec.deepstack))
    return "the layers that read images stay with the vision tower, which --language-model-only leaves out";
  return {};
}

// The share of the routed experts that a token does not choose.
double unchosen_share(const ModelConfig& config) {
  const auto* moe = config.first<MoeSpec>();
  return moe != nullptr ? 1 - 1.0 * moe->routing.chosen / moe->routing.experts : 0;
}

// Draft heads and pooling read every token's last state. Ranks sum theirs, which must then have rows.
bool needs_only_logit_rows(const ModelShare& share) {
  return !share.drafts.has_network() && !share.config.pooling && share.sharding.ranks == 1;
}

// The weights of the last layer that only tokens with logits need.
double last_mlp_weights(const ModelShare& share) {
  const LayerSpec& last = share.config.layers.back();
  const auto* mlp = std::get_if<MlpSpec>(&last.mlp);
  if (mlp == nullptr || last.own_input || share.config.streams.count > 1 || !needs_only_logit_rows(share)) return 0;
  return 3.0 * mlp->width * share.config.hidden_size;
}

// Declares the whole model on no device, a part at a time, and notes what each part adds.
class StageSurvey {
 public:
  StageSurvey(const ModelShare& share, const LoadOptions& options, const Limits& limits)
      : limits_(limits),
        wanted_tokens_(std::max<int64_t>(options.max_model_len,
                                         std::min(kUsualCacheTokens, int64_t{limits.sequences} * limits.positions))),
        counts_cache_(options.kv_cache_memory_bytes == 0),
        weights_(*share.checkpoint, nowhere_, dtype_of(share, options)) {
    const ModelConfig& config = share.config;
    Sharding no_layers = share.sharding;
    no_layers.stage.end = 0;
    ModelBuilder builder(weights_, caches_, parse_cache_format(options.kv_cache_dtype).value(), no_layers, nullptr);
    const Pipeline pipeline(share, builder);
    ends = take_load(config);
    ends.work = (ends.work - static_cast<double>(pipeline.lookup_bytes())) * kHeadShareOfTokens;
    ends.bytes += kScratchLogits * sizeof(float) * limits.logit_rows * config.vocab_size;

    std::vector<std::unique_ptr<Stage>> declared;  // the builder points into them
    int64_t earlier_weights = 0;
    for (int layer = 0; layer < config.num_layers(); ++layer) {
      earlier_weights = weights_.parameters();
      declared.push_back(make_layers(config, builder, layer, layer + 1));
      layers.push_back(take_load(config));
      layers.back().may_start = obstacle_to_cut(share, layer).empty();
    }
    const double mlp_share = last_mlp_weights(share) / static_cast<double>(weights_.parameters() - earlier_weights);
    layers.back().work *= 1 - mlp_share * (1 - kHeadShareOfTokens);
    try {
      if (const auto network = make_draft_network(share, options, pipeline, builder))
        draft_bytes = static_cast<double>(network->weights().bytes()) + take_load(config).bytes;
    } catch (const Error&) {
      if (!share.drafts.optional) throw;  // else the first stage finds the same fault, and does without
    }
    share.checkpoint->check_all_used();
    if (share.vision) {
      Weights tower(*share.vision->checkpoint, nowhere_, weights_.dtype());
      declare_tower(tower, share.vision->spec, config.hidden_size);
      ends.bytes += static_cast<double>(tower.bytes());
    }
    for (const PageGroupSize& group : caches_.groups()) windows.push_back(group.window);
  }

  StageLoad ends;
  std::vector<StageLoad> layers;
  double draft_bytes = 0;
  std::vector<int> windows;

 private:
  // Of all that was declared since the last call. The work is the bytes of weights that a token reads.
  StageLoad take_load(const ModelConfig& config) {
    const double unread = unchosen_share(config);
    const CacheSizes sizes = caches_.sizes_on(&nowhere_);
    int64_t bytes = weights_.bytes() + sizes.states_bytes(limits_);
    for (size_t index = 0; const PageGroupSize& group : caches_.groups()) {
      const int64_t pages =
          std::min(ceil_div(wanted_tokens_, kPageTokens), int64_t{group.window_pages()} * limits_.sequences);
      bytes += counts_cache_ ? sizes.page_bytes[index++] * pages : 0;
    }
    const StageLoad total{static_cast<double>(bytes), static_cast<double>(weights_.bytes()) -
                                                          unread * static_cast<double>(weights_.expert_totals().bytes)};
    const StageLoad before = std::exchange(total_, total);
    return {total.bytes - before.bytes, total.work - before.work};
  }

  const Limits limits_;
  const int64_t wanted_tokens_;
  const bool counts_cache_;
  CpuDevice nowhere_{1};
  Weights weights_;
  CacheStore caches_;
  StageLoad total_;
};

// Nothing is timed, so that the cuts are the same at every start. A card's speed is taken to follow its size, and to be
// far above any CPU's.
StageRoom room_of(const StageDevice& device, const LoadOptions& options, double scratch_bytes) {
  MemoryInfo memory = device.memory;
  if (device.threads > 0 && options.host_memory_bytes > 0)
    memory.available = std::min(memory.available, options.host_memory_bytes);
  const int64_t spare = spare_bytes({.on_gpu = device.threads == 0,
                                     .memory = memory,
                                     .utilization = options.utilization(),
                                     .scratch_bytes = static_cast<int64_t>(scratch_bytes)});
  return {static_cast<double>(std::max<int64_t>(spare - options.kv_cache_memory_bytes, 0)),
          static_cast<double>(device.threads > 0 ? device.threads : device.memory.total)};
}

// The multiplications for each position before a token. Windows, indexers and recurrent states soon stop growing.
int64_t attention_work(const LayerSpec& layer) {
  if (const auto* full = std::get_if<AttentionSpec>(&layer.attention); full != nullptr && full->window == 0)
    return int64_t{full->heads} * 2 * full->head_dim;
  if (const auto* latent = std::get_if<LatentAttentionSpec>(&layer.attention); latent != nullptr && !latent->indexer)
    return int64_t{latent->heads} * (latent->plain_dim + latent->rotary.dim() + latent->value_dim);
  return 0;
}

void check_asked_counts(const ModelShare& share, const std::vector<int>& counts) {
  const int64_t total = std::accumulate(counts.begin(), counts.end(), int64_t{0});
  require(total == share.config.num_layers(), "pipeline_layers adds up to {}, but the model has {} layers.", total,
          share.config.num_layers());
  for (int first = 0; const int count : counts) {
    const std::string_view obstacle = first > 0 ? obstacle_to_cut(share, first) : "";
    require(obstacle.empty(), "No stage can begin at layer {}: {}. Change pipeline_layers, or leave it out.", first,
            obstacle);
    first += count;
  }
}

void check_stage_count(const ModelShare& share, int stages) {
  int most = 1;
  std::string_view reason = "each needs a layer";
  for (int layer = 1; layer < share.config.num_layers(); ++layer) {
    const std::string_view obstacle = obstacle_to_cut(share, layer);
    most += obstacle.empty() ? 1 : 0;
    if (!obstacle.empty()) reason = obstacle;
  }
  require(stages <= most,
          "This model's {} layers cannot make {} stages: {}. Use a --pipeline-parallel-size of at most {}.",
          share.config.num_layers(), stages, reason, most);
}

}  // namespace

std::vector<int32_t> StagePlan::encode() const {
  std::vector<int32_t> words{keeps_head ? 1 : 0, static_cast<int32_t>(counts.size())};
  words.insert(words.end(), counts.begin(), counts.end());
  words.insert(words.end(), windows.begin(), windows.end());
  return words;
}

StagePlan StagePlan::decode(std::span<const int32_t> words) {
  const auto counts = words.subspan(2, words[1]);
  return {{counts.begin(), counts.end()}, {counts.end(), words.end()}, words[0] != 0};
}

void StagePlan::apply(ModelShare& share, int stage, const LoadOptions& options) const {
  const int first = std::accumulate(counts.begin(), counts.begin() + stage, 0);
  share.sharding.stage = {stage, static_cast<int>(counts.size()), first, first + counts[stage], windows};
  if (share.drafts.eagle3) share.sharding.stage.tapped_layers = share.drafts.eagle3->tapped_layers;
  if (!keeps_head) share.drafts = DraftSource::context(options);
  share.sharding.stage.returns_logit_rows = needs_only_logit_rows(share);
  if (stage == 0) return;
  // A later stage only checks drafts, wherever they come from.
  if (share.drafts.has_network()) share.drafts = {DraftSource::kContext, share.drafts.most_drafts};
  share.vision = nullptr;
  share.lost_vision = false;
}

std::vector<int> asked_layer_counts(const LoadOptions& options) {
  std::vector<int> counts;
  if (!options.pipeline_layers) return counts;
  for (const std::string& text : split(*options.pipeline_layers, ',')) {
    const char* const end = text.data() + text.size();
    const char* const start = text.data() + std::min(text.find_first_not_of(' '), text.size());
    const bool is_number = std::from_chars(start, end, counts.emplace_back()).ptr == end;
    require(is_number && counts.back() > 0, "pipeline_layers is '{}'. Give each stage's number of layers, as in 20,12.",
            *options.pipeline_layers);
  }
  require(std::ssize(counts) == options.pipeline_parallel_size,
          "pipeline_layers names {} stages, but pipeline_parallel_size is {}. Make them equal.", counts.size(),
          options.pipeline_parallel_size);
  return counts;
}

StagePlan plan_stages(const ModelShare& share, const LoadOptions& options, std::span<const StageDevice> devices) {
  check_stage_count(share, options.pipeline_parallel_size);
  StagePlan plan{asked_layer_counts(options)};
  if (!plan.counts.empty()) check_asked_counts(share, plan.counts);
  const bool has_cpu = std::ranges::any_of(devices, &StageDevice::threads);
  const Limits limits =
      step_limits(share.config, options, has_cpu ? RunsOn::kCpu : RunsOn::kGpu, 0, options.pipeline_parallel_size);
  const StageSurvey survey(share, options, limits);
  plan.windows = survey.windows;
  if (!plan.counts.empty()) return plan;

  // A stage is as good as the least of its ranks.
  const double scratch_bytes = kScratchStreams * sizeof(float) * limits.batch_tokens * share.config.stream_width();
  std::vector<StageRoom> rooms(options.pipeline_parallel_size, {INFINITY, INFINITY});
  for (size_t rank = 0; rank < devices.size(); ++rank) {
    const StageRoom own = room_of(devices[rank], options, scratch_bytes);
    StageRoom& room = rooms[rank / options.tensor_parallel_size];
    room = {std::min(room.bytes, own.bytes), std::min(room.speed, own.speed)};
  }
  StageCuts cuts = cut_stages(survey.layers, {survey.ends.bytes + survey.draft_bytes, survey.ends.work}, rooms);
  if (!cuts.fits && share.drafts.optional) {
    plan.keeps_head = false;
    cuts = cut_stages(survey.layers, survey.ends, rooms);
  }
  plan.counts = std::move(cuts.counts);
  return plan;
}

// The first stage counts its ends too, but all ranks go by the least figure.
int attention_positions(const PlacedModel& model) {
  const Pipeline& pipeline = model.pipeline;
  double attention = 0;
  for (int layer = pipeline.first_layer(); layer < pipeline.end_layer(); ++layer)
    attention += static_cast<double>(attention_work(pipeline.config().layers[layer])) / pipeline.sharding().ranks;
  const Weights::ExpertTotals& experts = model.weights.expert_totals();
  const double routed_share = static_cast<double>(experts.bytes + experts.file_bytes) /
                              static_cast<double>(model.weights.bytes() + experts.file_bytes);
  const double products =
      static_cast<double>(model.weights.parameters()) * (1 - routed_share * unchosen_share(pipeline.config()));
  return attention > 0 ? static_cast<int>(std::clamp<double>(products / attention, 1, INT32_MAX)) : INT32_MAX;
}

}  // namespace anywarp
