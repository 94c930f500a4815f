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
  Label drafts;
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
      .drafts = Label(share.drafts.name()),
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

void Rank::load(const fs::path& path, LoadOptions options) {
  const Stopwatch clock;
  Peers& peers = *peers_;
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
    share = open_share(path, options, peers.rank());
    opened = local.open(options.device, options.threads);
    own = describe_opening(share, *opened.device, local, options);
  });
  const std::vector<Opening> openings = peers.exchange(own);
  for (const Opening& other : openings) {
    require(other.model == openings[0].model, "{} has a {}, but {} has a {}. Give every rank the same model and flags.",
            openings[0].host.text(), openings[0].model.text(), other.host.text(), other.model.text());
    require(other.drafts == openings[0].drafts,
            "{} has --speculative {}, but {} has {}. Give every rank the same flags.", openings[0].host.text(),
            openings[0].drafts.text(), other.host.text(), other.drafts.text());
  }

  Memories memories;
  bool keeps_drafts = true;
  peers.together([&] {
    const auto sharing =
        std::ranges::count_if(openings, [&](const Opening& other) { return own.shares_card_with(other); });
    memories = local.memories(*opened.device, std::max(static_cast<int>(sharing), 1), options);
    collectives_ = std::make_unique<ops::Collectives>(*opened.device, peers);
    share.sharding.collectives = collectives_.get();
    if (std::exchange(share.drafts.optional, false))
      keeps_drafts = can_have_draft_head(share, *opened.device, options, memories);
  });
  if (std::ranges::min(peers.exchange(keeps_drafts ? 1 : 0)) == 0) share.drafts = DraftSource::context(options);
  peers.together(
      [&] { model_ = std::make_unique<LoadedModel>(std::move(share), std::move(opened), options, memories); });
  agree_on_limits();
  connect(openings);
  peers.together([&] { model_->load(options); });

  const auto sizes = peers.exchange(std::array{model_->placed->weight_bytes(), model_->placed->cache_bytes()});
  for (int rank = 0; rank < peers.size(); ++rank)
    model_->ranks.push_back({openings[rank].host.text(), openings[rank].device.text(), sizes[rank][0], sizes[rank][1]});
  model_->load_seconds = clock.seconds();
  last_message_ = std::chrono::steady_clock::now();
}

// Slots, pages and states have the same numbers on every rank, so all ranks use the smallest limits.
void Rank::agree_on_limits() {
  model_->placed->limits.for_each([&](int& limit) { limit = std::ranges::min(peers_->exchange(limit)); });
}

// A collectives library, such as NCCL, needs a separate card for each rank, all from that library's vendor.
void Rank::connect(const std::vector<Opening>& openings) {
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
                                             static_cast<GpuDevice&>(model_->device()), *peers_,
                                             std::ranges::all_of(openings, &Opening::records));
  } else if (card) {
    const std::string absence = format("{} has no {} in {}", lacking->host.text(),
                                       card->api->vendor.collectives.libraries[0], card->api->toolkit.places());
    if (demanded) throw Error(Status::kDevice, "{}. Install it, or use ANYWARP_COLLECTIVES=host.", absence);
    if (peers_->rank() == 0)
      log(LogLevel::kWarning, "{}, so the cards exchange through the host, which is slower.", absence);
  }
  model_->collectives = library ? library->name() : "host";
  collectives_->connect(std::move(library));
}

void Rank::watched(const std::function<void()>& work) {
  Communicator* const library = collectives_->library();
  library != nullptr ? library->watched(work) : work();
}

void Rank::send(const RankMessage& message) {
  std::vector<int32_t> words = message.encode();
  peers_->broadcast(words);
  if (message.kind != RankMessage::kStep) peers_->exchange(0);  // a broadcast alone may succeed with nobody listening
  last_message_ = std::chrono::steady_clock::now();
}

void Rank::enqueue(const StepInput& input) {
  watched([&] {
    const bool replayed = model_->runner.replays(input);
    send({RankMessage::kStep, replayed, input.items});
    model_->runner.enqueue(input, replayed);
  });
}

StepResult Rank::collect() {
  StepResult result;
  watched([&] { result = model_->runner.collect(); });
  return result;
}

std::chrono::steady_clock::time_point Rank::send_heartbeat() {
  const std::chrono::milliseconds interval(std::min(static_cast<int>(250 * peers_->timeout()), 1000));
  if (std::chrono::steady_clock::now() >= last_message_ + interval) send({RankMessage::kHeartbeat});
  return last_message_ + interval;
}

void Rank::shut_down_others() { send({RankMessage::kShutdown}); }

// As on rank 0, one step stays in flight while the next is awaited.
void Rank::follow() {
  std::vector<int32_t> words;
  for (int in_flight = 0;;) {
    peers_->broadcast(words);
    RankMessage message = RankMessage::decode(words);
    const bool is_step = message.kind == RankMessage::kStep;
    if (is_step) {
      watched([&] { model_->runner.enqueue({std::move(message.items)}, message.replayed); });
      ++in_flight;
    }
    for (; in_flight > (is_step ? 1 : 0); --in_flight) collect();
    if (!is_step) peers_->exchange(0);
    if (message.kind == RankMessage::kShutdown) return;
  }
}

std::unique_ptr<Peers> join_job(const MpiHandles& handles, const LoadOptions& options) {
  std::unique_ptr<Peers> peers = mpi_peers(handles);
  require(peers->size() == options.tensor_parallel_size,
          "The job has {} processes, but --tensor-parallel-size is {}. Start one process for each rank.", peers->size(),
          options.tensor_parallel_size);
  return peers;
}

void follow_job(const fs::path& path, const LoadOptions& options) {
  require(options.mpi.has_value(), "Only the processes of an MPI job follow a model. Set `mpi` in the options.");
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
