#include "runtime/placement.h"

#include <algorithm>

#include "core/log.h"
#include "core/math.h"
#include "device/discovery.h"
#include "device/gpu/gpu_device.h"
#include "ops/dispatch.h"
#include "runtime/memory_plan.h"
#include "runtime/offload/expert_shares.h"
#include "runtime/offload/streaming.h"
#include "runtime/vision/vision_source.h"

namespace anywarp {
namespace {

// When weights compete for the card, the cache gets room for kUsualCacheTokens, but at most this share of it.
constexpr int64_t kCacheShare = 8;

// A chat keeps one snapshot near the end of its prompt and one in its answer. More are kept, up to so many for each
// sequence, in at most this share of the memory that is left.
constexpr int kLeastSnapshots = 2;
constexpr int64_t kSequenceSnapshots = 4;
constexpr int64_t kSnapshotShare = 4;

// Each draft needs a recurrent state of its own. A step has so many, unless one sequence may have more.
constexpr int kUsualDraftStates = 12;

// A model that is read from its files leaves one part in so many of the free memory to other programs.
constexpr int64_t kFreeShare = 8;

class Placer {
 public:
  Placer(const ModelShare& share, Device& device, const LoadOptions& options, const Memories& memories)
      : share_(share), device_(device), options_(options), memories_(memories) {
    const int64_t free = memories.host.available;
    const int64_t budget = options.host_memory_bytes > 0 ? std::min(options.host_memory_bytes, free) : free;
    is_budgeted_ = budget < free;
    headroom_ = options.host_memory_bytes > 0 ? 0 : free / kFreeShare;
    memories_.host.available = budget;
    if (is_budgeted_ && !device.is_gpu()) memories_.device.available = std::min(memories.device.available, budget);
  }

  std::unique_ptr<PlacedModel> place() {
    const bool has_experts = share_.config.first<MoeSpec>() != nullptr;
    require(device_.is_gpu() || options_.experts != "gpu", "--experts gpu needs a GPU, but the device is the CPU.");
    const bool none_on_card = device_.is_gpu() && has_experts && options_.experts == "cpu";
    none_on_card ? lay_out_without_experts() : lay_out(std::nullopt);
    if (share_.sharding.stage.count == 1) share_.checkpoint->check_all_used();  // else plan_stages() has
    // Moving a few experts costs little, so it is done for a useful cache. Moving layers is done only to run at all.
    if (device_.is_gpu() && options_.experts != "gpu" && card_spare(has_experts && !none_on_card) < 0) {
      if (has_experts && !none_on_card) fit_experts();
      if (card_spare(false) < 0) leave_tables();
      if (card_spare(false) < 0 && share_.sharding.ranks == 1) fit_layers();
    }
    if (host_spare(false) < 0) fit_host();
    add_draft_states();
    add_snapshots();
    size_cache();
    return std::move(model_);
  }

  bool fits_with_drafts() {
    if (device_.is_gpu() && options_.experts == "cpu" && share_.config.first<MoeSpec>() != nullptr) return false;
    lay_out(std::nullopt);
    add_draft_states();
    return card_spare(true) >= 0 && model_->limits.drafts > 0;
  }

 private:
  void lay_out(std::optional<Placement> split) {
    model_.reset();
    if (device_.is_gpu()) static_cast<GpuDevice&>(device_).forget_noted_kernels();
    model_ = std::make_unique<PlacedModel>(share_, device_, options_, split, left_);
    split_ = std::move(split);
    fit_sequences();
  }

  // Unlike pages, a recurrent state is set aside for every sequence that may run.
  void fit_sequences() {
    const int64_t state_bytes = model_->device_cache().state_bytes + model_->host_cache().state_bytes;
    if (state_bytes == 0 || options_.max_num_seqs > 0) return;
    const int64_t fitting = usable_bytes(request()) / kCacheShare / state_bytes - kLeastSnapshots;
    model_->limits.sequences = static_cast<int>(std::clamp<int64_t>(fitting, 1, model_->limits.sequences));
  }

  // Streaming takes buffers and the scratch of long steps, so a card that is short of room does without.
  void lay_out_without_experts() {
    lay_out(Placement{.streams = streams_});
    if (!streams_ || card_spare(true) >= 0) return;
    streams_ = false;
    lay_out_without_experts();
  }

  // The whole contexts that the cache should hold. A decoder that pools keeps a text only for two steps, or while it
  // takes it in chunks.
  int cached_sequences() const {
    const Limits& limits = model_->limits;
    if (!share_.config.pooling || share_.config.encoder) return limits.sequences;
    const int64_t in_steps = std::max<int64_t>(limits.steps_in_pipeline(), 2) * limits.batch_tokens +
                             int64_t{kPageTokens} * limits.sequences;
    return static_cast<int>(std::min<int64_t>(limits.sequences, 1 + ceil_div(in_steps, limits.positions)));
  }

  MemoryRequest request() const {
    const CacheSizes on_device = model_->device_cache();
    const CacheSizes on_host = model_->host_cache();
    std::vector<GroupRequest> groups;
    for (const PageGroupSize& group : model_->limits.groups)
      groups.push_back({group.window, on_device.page_bytes[groups.size()], on_host.page_bytes[groups.size()]});
    return {.device = device_.id(),
            .on_gpu = device_.is_gpu(),
            .memory = memories_.device,
            .utilization = options_.utilization(),
            .weight_bytes = model_->weight_bytes() - model_->host_weight_bytes(),
            .scratch_bytes = model_->scratch_bytes(),
            .groups = std::move(groups),
            .states_bytes = model_->device_cache().states_bytes(model_->limits),
            .cache_bytes = options_.kv_cache_memory_bytes,
            .sequences = cached_sequences(),
            .batch_tokens = model_->limits.batch_tokens * model_->limits.steps_in_pipeline(),
            .positions = model_->limits.positions,
            .positions_fixed = options_.max_model_len > 0,
            .can_narrow = model_->weights.dtype() == DType::kFloat32,
            .host_is_budgeted = is_budgeted_};
  }

  // What the card has left beside the least cache that would do, or beside a `useful` one.
  int64_t card_spare(bool useful) const {
    const MemoryRequest asked = request();
    int64_t cache = least_cache_bytes(asked);
    if (useful && asked.cache_bytes == 0)
      cache = std::max(cache, std::min(cache_bytes_for(asked, kUsualCacheTokens), usable_bytes(asked) / kCacheShare));
    return spare_bytes(asked) - cache;
  }

  HostRequest host_request() const {
    return {.available = memories_.host.available,
            .weight_bytes = model_->host_weight_bytes(),
            .scratch_bytes = model_->host_scratch_bytes() + model_->host_cache().states_bytes(model_->limits),
            .can_quantize = model_->weights.quantization().empty()};
  }

  // As card_spare(), for the memory that the CPU computes in.
  int64_t host_spare(bool useful) const {
    if (!device_.is_gpu()) return card_spare(useful);
    if (!model_->host) return 0;
    MemoryRequest asked = request();
    asked.host = host_request();
    const int64_t of_card = has_unified_memory(device_) ? usable_bytes(asked) - card_spare(useful) : 0;
    return host_spare_bytes(asked) - of_card;
  }

  // Reading a row for each token costs little.
  void leave_tables() {
    if (left_.tables || !share_.config.layers[0].own_input) return;
    left_.tables = true;
    lay_out(split_);
  }

  // Experts that have no room stay in the files. A card cannot stream those, so it gives that memory to its own.
  void fit_host() {
    if (!device_.is_gpu()) leave_tables();
    if (split_ && split_->streams) {
      streams_ = false;
      options_.experts == "cpu" ? lay_out_without_experts() : fit_experts();
    }
    if (host_spare(false) >= 0) return;
    for (int64_t lack = 0; left_.expert_share < 1 && (lack = headroom_ - host_spare(true)) > 0;) {
      const Weights::ExpertTotals& experts = model_->weights.expert_totals();
      const int64_t bytes = (device_.is_gpu() ? experts.host_bytes : experts.bytes) + experts.file_bytes;
      if (bytes == 0) return;
      lack = std::max(lack, experts.layers.back().bytes_of_one);
      left_.expert_share = std::min(left_.expert_share + static_cast<double>(lack) / static_cast<double>(bytes), 1.0);
      lay_out(split_);
    }
  }

  // Experts on the card need scratch of their own, so the first guess may be too many.
  void fit_experts() {
    lay_out_without_experts();
    for (int64_t budget = card_spare(true); budget > 0;) {
      const auto share_out = options_.experts == "layers" ? whole_layers_within : equal_shares_within;
      lay_out(
          Placement{.card_experts = share_out(model_->weights.expert_totals().layers, budget), .streams = streams_});
      const Weights::ExpertTotals& experts = model_->weights.expert_totals();
      if (experts.host_count == 0) {  // all fit, with the shorter steps of a split model
        budget = std::min(budget, experts.bytes) - 1;
      } else if (card_spare(true) < 0) {
        budget = experts.bytes - experts.host_bytes + card_spare(true);
      } else {
        return;
      }
    }
    lay_out_without_experts();
  }

  // The most layers that fit. If not even one does, size_cache() says so.
  void fit_layers() {
    const int end = model_->pipeline.end_layer();
    int fitting = model_->pipeline.first_layer() + 1;
    int most = std::min(share_.config.latest_split(), end - 1);
    if (most < fitting || !share_.sharding.stage.tapped_layers.empty()) return;
    while (fitting < most) {
      const int middle = (fitting + most + 1) / 2;
      lay_out(Placement{.card_layers = middle});
      if (card_spare(true) >= 0) {
        fitting = middle;
      } else {
        most = middle - 1;
      }
    }
    lay_out(Placement{.card_layers = fitting});
  }

  // The state after the last accepted draft is kept into the next step, which takes one more row.
  void add_draft_states() {
    Limits& limits = model_->limits;
    const int64_t on_device = model_->device_cache().state_bytes;
    const int64_t on_host = model_->host_cache().state_bytes;
    if (on_device + on_host == 0 || limits.drafts == 0) return;
    int64_t room = std::max(kUsualDraftStates, model_->drafts.most_drafts) + 1;
    if (on_device > 0) room = std::min(room, card_spare(true) / kSnapshotShare / on_device);
    if (on_host > 0)
      room = std::min(room, (memories_.host.available - model_->host_weight_bytes()) / kCacheShare / on_host);
    limits.drafts = static_cast<int>(std::clamp<int64_t>(room - 1, 0, limits.drafts));
    limits.snapshots += limits.drafts > 0 ? limits.drafts + 1 : 0;
  }

  void add_snapshots() {
    Limits& limits = model_->limits;
    const int64_t state_bytes = model_->device_cache().state_bytes;
    if (state_bytes == 0 || model_->host_cache().state_bytes > 0 || options_.kv_cache_memory_bytes > 0) return;
    const int64_t room = card_spare(true) / kSnapshotShare / state_bytes;
    limits.snapshots += static_cast<int>(std::clamp<int64_t>(room, 0, kSequenceSnapshots * limits.sequences));
  }

  void size_cache() {
    MemoryRequest asked = request();
    if (model_->host) {
      asked.host = host_request();
      if (has_unified_memory(device_)) {
        const int64_t left = asked.host->available - asked.host->weight_bytes - asked.host->scratch_bytes;
        asked.memory.available = std::clamp<int64_t>(left, 0, asked.memory.available);
      }
    }
    const MemoryPlan plan = plan_memory(asked);
    model_->limits.positions = plan.positions;
    for (size_t group = 0; group < plan.pages.size(); ++group) model_->limits.groups[group].pages = plan.pages[group];
  }

  const ModelShare& share_;
  Device& device_;
  const LoadOptions& options_;
  Memories memories_;  // within the user's budget
  bool is_budgeted_;
  int64_t headroom_;  // of the host's memory, if experts are left in the files
  LeftInFiles left_;
  std::optional<Placement> split_;  // of `model_`
  bool streams_ = stream_choice() != StreamChoice::kNever;
  std::unique_ptr<PlacedModel> model_;
};

// Where the CPU computes experts, its threads are dealt out to the memory nodes that the experts will be divided among.
Placement settle(const std::optional<Placement>& split, const LeftInFiles& left, Device& device, Device* host,
                 const ModelConfig& config, const LoadOptions& options) {
  Placement placement = split.value_or(Placement{});
  placement.host = host;
  placement.left_in_files = left;
  Device& cpu = host != nullptr ? *host : device;
  if (cpu.is_gpu() || config.first<MoeSpec>() == nullptr) return placement;
  ThreadPool& pool = ops::cpu_of(cpu).pool();
  std::vector<MemoryNode> nodes = options.memory_nodes.value_or(memory_nodes());
  if (nodes.size() < 2 || std::ssize(nodes) > pool.size()) return placement;
  int pinned = 0;
  for (int thread = 1; thread < pool.size(); ++thread)
    pinned += pool.pin(thread, nodes[ops::home_slice(thread, nodes.size())].cpus) ? 1 : 0;
  log(LogLevel::kInfo, "Experts are divided among {} memory nodes. {} of {} workers keep to theirs.", nodes.size(),
      pinned, pool.size() - 1);
  placement.nodes = std::move(nodes);
  return placement;
}

// Text must not be refused or much slowed for the sake of a tower that may never be used. Only rank 0 has one.
std::unique_ptr<PlacedModel> place_with_or_without_tower(ModelShare& share, Device& device, const LoadOptions& options,
                                                         const Memories& memories) {
  if (share.vision && share.sharding.rank == 0 && !asks_for_images(options)) {
    try {
      std::unique_ptr<PlacedModel> model = Placer(share, device, options, memories).place();
      if (model->pipeline.card_layers() == share.config.num_layers()) return model;
    } catch (const Error& error) {
      if (error.status() != Status::kOutOfMemory) throw;
    }
    share.leave_out_vision(format(
        "There is no room for its vision tower beside all of its layers on {}. Give --max-image-tokens to load the "
        "tower anyway.",
        device.id()));
  }
  std::unique_ptr<PlacedModel> model = Placer(share, device, options, memories).place();
  if (share.vision && model->pipeline.card_layers() < std::ssize(share.vision->spec.deepstack))
    throw Error(
        Status::kOutOfMemory,
        "Images need the first {} layers on {}, which has room for {}. Use --quantize, or --language-model-only.",
        share.vision->spec.deepstack.size(), device.id(), model->pipeline.card_layers());
  if (share.lost_vision) log(LogLevel::kWarning, "The model will read only text. {}", share.no_vision);
  return model;
}

}  // namespace

bool has_unified_memory(Device& device) { return device.is_gpu() && ops::gpu_of(device)->target().unified_memory; }

PlacedModel::PlacedModel(const ModelShare& model, Device& device, const LoadOptions& options,
                         const std::optional<Placement>& split, const LeftInFiles& left)
    : device(device),
      host(split ? open_device("cpu", options.threads).device : nullptr),
      offload(split ? std::make_unique<Offload>(device, *host, split->streams,
                                                split->card_layers < model.config.num_layers(),
                                                !split->card_experts.empty() && options.experts != "layers")
                    : nullptr),
      cache_format(parse_cache_format(options.kv_cache_dtype).value()),
      drafts(model.drafts),
      limits(step_limits(model.config, options,
                         (split && !split->streams) || left.expert_share > 0 ? RunsOn::kBoth
                         : device.is_gpu()                                   ? RunsOn::kGpu
                                                                             : RunsOn::kCpu,
                         drafts.most_drafts, model.sharding.stage.count)),
      weights(*model.checkpoint, device, dtype_of(model, options),
              settle(split, left, device, host.get(), model.config, options)),
      caches(model.sharding.stage.windows),
      pipeline(model, {weights, caches, cache_format, model.sharding, offload.get()}),
      draft_network(
          make_draft_network(model, options, pipeline, {weights, caches, cache_format, model.sharding, offload.get()})),
      vision(model.vision ? std::make_unique<VisionRunner>(model, device, weights.dtype(), options, limits) : nullptr),
      runner(device, pipeline, caches, offload.get(), model.config.vocab_size, limits,
             draft_network && (draft_network->is_sharded() || model.sharding.rank == 0) ? draft_network.get() : nullptr,
             drafts.most_drafts, vision.get()) {
  limits.groups = caches.groups();
  // In a pipeline, each further chunk in flight holds one.
  limits.snapshots = caches.has_states() ? kLeastSnapshots + limits.steps_in_pipeline() - 1 : 0;
}

int64_t file_bytes_per_token(const PlacedModel& model) {
  const auto* moe = model.pipeline.config().first<MoeSpec>();
  return moe != nullptr ? model.weights.expert_totals().file_bytes * moe->routing.chosen / moe->routing.experts : 0;
}

bool can_have_draft_head(const ModelShare& share, Device& device, const LoadOptions& options,
                         const Memories& memories) {
  std::string reason = format("{} does not hold the whole model with room to spare.", device.id());
  try {
    if (Placer(share, device, options, memories).fits_with_drafts()) return true;
  } catch (const Error& error) {
    reason = error.what();
  }
  log(LogLevel::kInfo, "Drafts come from the context, and not from the model's head: {}", reason);
  return false;
}

std::unique_ptr<PlacedModel> place_model(ModelShare& share, Device& device, const LoadOptions& options,
                                         const Memories& memories) {
  if (share.drafts.optional && !can_have_draft_head(share, device, options, memories))
    share.drafts = DraftSource::context(options);
  std::unique_ptr<PlacedModel> model = place_with_or_without_tower(share, device, options, memories);
  if (const std::string& unlike = model->weights.first_unlike_expert(); !unlike.empty())
    log(LogLevel::kWarning,
        "{} is quantised with act-order, or unlike the experts beside it, so they are unpacked to {}. A model whose "
        "experts are quantised alike would take less memory.",
        unlike, model->weights.dtype());
  if (const int64_t bytes = model->weights.expert_totals().file_bytes; bytes > 0)
    log(LogLevel::kWarning,
        "The host has no room for {} of the experts. They are read from the model's files as needed, which is much "
        "slower: {} for a token, if routing is even. {}",
        Bytes(bytes), Bytes(file_bytes_per_token(*model)),
        options.quantize ? "Each read quantises them again, so write the model with `anywarp quantize` first."
                         : "More memory, or a quantisation of fewer bits, would help.");
  if (const Pipeline& pipeline = model->pipeline; pipeline.card_layers() < pipeline.end_layer())
    log(LogLevel::kWarning,
        "{} has room for {} of the {} layers. The others run on the CPU, which is much slower. A lower --max-model-len "
        "or --quantize would keep more there.",
        device.id(), pipeline.card_layers() - pipeline.first_layer(), pipeline.end_layer() - pipeline.first_layer());
  return model;
}

}  // namespace anywarp
