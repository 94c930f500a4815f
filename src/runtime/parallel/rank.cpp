#include "runtime/parallel/rank.h"

#include <algorithm>

#include "core/log.h"
#include "device/ranks/communicator.h"

namespace anywarp {
namespace {

std::string collectives_choice() {
  std::string choice = environment("ANYWARP_COLLECTIVES").value_or("auto");
  require(choice == "auto" || choice == "library" || choice == "host",
          "ANYWARP_COLLECTIVES is '{}'. Use auto, library or host.", choice);
  return choice;
}

// Nothing for the CPU and the simulator.
std::optional<Card> card_of(const Device& device) {
  if (!device.is_gpu() || device.id().starts_with("sim:")) return std::nullopt;
  for (const Card& card : take_inventory(device.id().substr(0, device.id().find(':'))).cards) {
    if (card.id == device.id()) return card;
  }
  return std::nullopt;
}

}  // namespace

// What a rank tells the others when it has opened its files and its device.
struct Rank::Opening {
  Label model;
  Label flags;
  Label host;
  Label device;
  Label card;  // the GPU's bus address; empty if the device is not a GPU
  Label vendor;
  bool wants_library = false;
  bool has_library = false;
  bool records = false;

  bool shares_card_with(const Opening& other) const {
    return card != Label() && card == other.card && host == other.host;
  }
};

Rank::Opening Rank::describe_opening(const ModelShare& share, Device& device, const LocalRank& local,
                                     const LoadOptions& options) {
  const ModelConfig& config = share.config;
  Opening opening{
      .model = Label(format("{} with {} layers of {} and {} tokens, in {}, with a cache in {}, for {} sequences{}",
                            config.model_type, config.num_layers(), config.hidden_size, config.vocab_size,
                            dtype_of(share, options), parse_cache_format(options.kv_cache_dtype).value(),
                            step_limits(config, options, RunsOn::kCpu).sequences, share.vision ? ", with images" : "")),
      .flags = Label(
          format("--speculative {} --pipeline-parallel-size {}", share.drafts.name(), options.pipeline_parallel_size)),
      .host = local.host(),
      .device = Label(device.id())};
  const std::string choice = collectives_choice();
  const std::optional<Card> card = card_of(device);
  if (!card) return opening;
  const CollectivesDescription& description = card->api->vendor.collectives;
  opening.card = Label(card->bus.empty() ? card->id : card->bus);
  opening.vendor = Label(card->api->vendor.name);
  opening.wants_library = choice == "library" || (choice == "auto" && !description.on_request);
  opening.has_library = opening.wants_library && Communicator::find_library(*card).has_value();
  opening.records = description.recordable && static_cast<GpuDevice&>(device).target().features.graphs;
  return opening;
}

void Rank::check_openings(std::span<const Opening> openings, const LoadOptions& options, bool logs) {
  const Opening& first = openings[0];
  for (const Opening& other : openings) {
    require(other.model == first.model, "{} has a {}, but {} has a {}. Give every rank the same model and flags.",
            first.host.text(), first.model.text(), other.host.text(), other.model.text());
    require(other.flags == first.flags, "{} has {}, but {} has {}. Give every rank the same flags.", first.host.text(),
            first.flags.text(), other.host.text(), other.flags.text());
  }
  const size_t ranks = options.tensor_parallel_size;
  const auto at_home = [&](const Opening& one) { return one.host == first.host; };
  if (logs && !std::ranges::all_of(openings.first(ranks), at_home) &&
      std::ranges::count_if(openings, at_home) >= options.tensor_parallel_size)
    log(LogLevel::kWarning,
        "The ranks of a stage lie on several machines, which is slow. Start {} consecutive ranks on each, as `mpiexec "
        "-ppn {}` and `srun --distribution block` do.",
        ranks, ranks);
}

void Rank::load(const fs::path& path, LoadOptions options) {
  const Stopwatch clock;
  Peers& peers = *peers_;
  const int stage_ranks = options.tensor_parallel_size;
  const bool in_pipeline = options.pipeline_parallel_size > 1;
  const LocalRank local(peers);
  options.threads = local.threads(options.threads);
  options.progress = [&peers, tell = options.progress](int64_t done, int64_t total) {
    peers.check();
    if (peers.rank() == 0) tell(done, total);
  };

  ModelShare share;
  OpenedDevice opened;
  Opening own;
  peers.together([&] {
    share = open_share(path, options, peers.rank() % stage_ranks);
    opened = local.open(options.device, options.threads);
    own = describe_opening(share, *opened.device, local, options);
  });
  const std::vector<Opening> openings = peers.exchange(own);
  check_openings(openings, options, peers.rank() == 0);
  if (in_pipeline) stage_peers_ = peers.split(stage_ranks);

  Memories memories;
  peers.together([&] {
    const auto sharing =
        std::ranges::count_if(openings, [&](const Opening& other) { return own.shares_card_with(other); });
    memories = local.memories(*opened.device, std::max(static_cast<int>(sharing), 1), options);
    if (stage_ranks > 1 || !in_pipeline)
      collectives_ = std::make_unique<ops::Collectives>(*opened.device, stage_peers());
    share.sharding.collectives = collectives_.get();
  });
  if (in_pipeline) take_stage(share, options, {memories.device, opened.device->is_gpu() ? 0 : options.threads});
  bool keeps_drafts = true;
  peers.together([&] {
    if (std::exchange(share.drafts.optional, false))
      keeps_drafts = can_have_draft_head(share, *opened.device, options, memories);
  });
  if (std::ranges::min(peers.exchange(keeps_drafts ? 1 : 0)) == 0) share.drafts = DraftSource::context(options);
  peers.together(
      [&] { model_ = std::make_unique<LoadedModel>(std::move(share), std::move(opened), options, memories); });
  agree_on_limits();
  const auto of_stage = std::span(openings).subspan(peers.rank() - stage_peers().rank(), stage_ranks);
  if (collectives_) in_pipeline ? peers.together([&] { connect(of_stage); }) : connect(of_stage);
  peers.together([&] { model_->load(options); });

  const PlacedModel& placed = *model_->placed;
  const auto sizes = peers.exchange(std::array{placed.weight_bytes(), placed.cache_bytes()});
  const auto layers = peers.exchange(placed.pipeline.end_layer() - placed.pipeline.first_layer());
  for (int rank = 0; rank < peers.size(); ++rank)
    model_->ranks.push_back({openings[rank].host.text(), openings[rank].device.text(), sizes[rank][0], sizes[rank][1],
                             rank / stage_ranks, layers[rank]});
  if (in_pipeline) link_ = peers.ring(stage_ranks);
  model_->load_seconds = clock.seconds();
  since_message_ = {};
}

void Rank::take_stage(ModelShare& share, const LoadOptions& options, const StageDevice& own) {
  const std::vector<StageDevice> devices = peers_->exchange(own);
  std::vector<int32_t> words;
  peers_->together([&] {
    if (peers_->rank() == 0) words = plan_stages(share, options, devices).encode();
  });
  peers_->broadcast(words);
  StagePlan::decode(words).apply(share, peers_->rank() / options.tensor_parallel_size, options);
}

// Slots, pages and states have the same numbers on every rank, so all ranks use the smallest limits. A stage without
// recurrent layers has room for any number of snapshots.
void Rank::agree_on_limits() {
  Limits& limits = model_->placed->limits;
  limits.attention_positions = attention_positions(*model_->placed);
  if (limits.snapshots == 0) limits.snapshots = INT32_MAX;
  limits.for_each([&](int& limit) { limit = std::ranges::min(peers_->exchange(limit)); });
  if (limits.snapshots == INT32_MAX) limits.snapshots = 0;
}

// A collectives library, such as NCCL, needs a separate card for each rank, all from that library's vendor.
void Rank::connect(std::span<const Opening> openings) {
  const bool suits = std::ranges::all_of(openings, [&](const Opening& one) {
    return one.wants_library && one.vendor == openings[0].vendor &&
           std::ranges::count_if(openings, [&](const Opening& other) { return one.shares_card_with(other); }) == 1;
  });
  const auto lacking = std::ranges::find(openings, false, &Opening::has_library);
  const bool demanded = collectives_choice() == "library";
  require(suits || !demanded,
          "ANYWARP_COLLECTIVES=library needs a card for each rank, all of one vendor. Use auto, or other devices.");
  const std::optional<Card> card = suits ? card_of(model_->device()) : std::nullopt;
  std::unique_ptr<Communicator> library;
  if (card && lacking == openings.end()) {
    library = std::make_unique<Communicator>(Communicator::find_library(*card).value(), *card,
                                             static_cast<GpuDevice&>(model_->device()), stage_peers(),
                                             std::ranges::all_of(openings, &Opening::records));
  } else if (card) {
    const std::string absence = format("{} has no {} in {}", lacking->host.text(),
                                       card->api->vendor.collectives.libraries[0], card->api->toolkit.places());
    if (demanded) throw Error(Status::kDevice, "{}. Install it, or use ANYWARP_COLLECTIVES=host.", absence);
    if (stage_peers().rank() == 0)
      log(LogLevel::kWarning, "{}, so the cards exchange through the host, which is slower.", absence);
  }
  model_->collectives = library ? library->name() : "host";
  collectives_->connect(std::move(library));
}

std::unique_ptr<Peers> join_job(const MpiHandles& handles, const LoadOptions& options) {
  std::unique_ptr<Peers> peers = mpi_peers(handles);
  require(peers->size() == options.ranks(),
          "The job has {} processes, but --tensor-parallel-size {}is {}. Start one process for each rank.",
          peers->size(), options.pipeline_parallel_size > 1 ? "times --pipeline-parallel-size " : "", options.ranks());
  return peers;
}

void follow_job(const fs::path& path, const LoadOptions& options) {
  require(options.mpi.has_value(), "Only the processes of an MPI job follow a model. Set `mpi` in the options.");
  check_options(options);
  Rank rank(join_job(options.mpi.value(), options));
  require(rank.peers().rank() > 0, "Rank 0 opens the model. Only the other ranks follow it.");
  try {
    rank.load(path, options);
    rank.follow();
  } catch (...) {
    rank.peers().fail(Error::current());
    throw;
  }
}

}  // namespace anywarp
