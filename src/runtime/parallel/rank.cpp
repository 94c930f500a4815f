#include "runtime/parallel/rank.h"

#include <algorithm>

#include "core/log.h"
#include "device/ranks/communicator.h"

namespace anywarp {
namespace {

// The first word of what rank 0 sends. For a step, two words of its replay key and then its items follow.
enum Order : int32_t { kStep, kHeartbeat, kShutdown };

void write_step(std::vector<int32_t>& words, std::span<const ops::BatchItem> items, uint64_t key) {
  words.assign({kStep, static_cast<int32_t>(key), static_cast<int32_t>(key >> 32)});
  for (const ops::BatchItem& item : items) {
    words.insert(words.end(), {static_cast<int32_t>(item.tokens.size()), item.cached, item.logit_rows, item.state.from,
                               item.state.to, static_cast<int32_t>(item.pages.size())});
    words.insert(words.end(), item.pages.begin(), item.pages.end());
  }
}

std::vector<ops::BatchItem> items_of(const std::vector<int32_t>& words) {
  std::vector<ops::BatchItem> items;
  for (auto word = words.begin() + 3; word != words.end(); word += 6 + word[5]) {
    items.push_back({.tokens = std::vector<int32_t>(word[0]),
                     .cached = word[1],
                     .pages = {word + 6, word + 6 + word[5]},
                     .logit_rows = word[2],
                     .state = {.from = word[3], .to = word[4]}});
  }
  return items;
}

uint64_t key_of(const std::vector<int32_t>& words) {
  return uint64_t{static_cast<uint32_t>(words[2])} << 32 | static_cast<uint32_t>(words[1]);
}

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
  Label host;
  Label device;
  Label card;  // its bus; empty if the device is none
  Label vendor;
  bool wants_library = false;
  bool has_library = false;
  bool records = false;

  bool shares_card_with(const Opening& other) const {
    return card != Label() && card == other.card && host == other.host;
  }
};

Rank::Opening Rank::describe_opening(const Checkpoint& checkpoint, Device& device, const LocalRank& local,
                                     const LoadOptions& options) {
  const ModelConfig& config = checkpoint.config();
  Opening opening{.model = Label(format("{} with {} layers of {} and {} tokens, in {}, for {} sequences",
                                        config.model_type, config.num_layers, config.hidden_size, config.vocab_size,
                                        parse_float_dtype(options.dtype).value_or(checkpoint.dtype()),
                                        step_limits(config, options, RunsOn::kCpu).sequences)),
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

  std::unique_ptr<Checkpoint> checkpoint;
  OpenedDevice opened;
  Opening own;
  peers.together([&] {
    checkpoint = open_share(path, options, peers.rank());
    opened = local.open(options.device, options.threads);
    own = describe_opening(*checkpoint, *opened.device, local, options);
  });
  const std::vector<Opening> openings = peers.exchange(own);
  for (const Opening& other : openings) {
    require(other.model == openings[0].model, "{} has a {}, but {} has a {}. Give every rank the same model and flags.",
            openings[0].host.text(), openings[0].model.text(), other.host.text(), other.model.text());
  }

  peers.together([&] {
    const auto sharing =
        std::ranges::count_if(openings, [&](const Opening& other) { return own.shares_card_with(other); });
    const Memories memories = local.memories(*opened.device, std::max(static_cast<int>(sharing), 1));
    collectives_ = std::make_unique<ops::Collectives>(*opened.device, peers);
    options.collectives = collectives_.get();
    model_ = std::make_unique<LoadedModel>(std::move(checkpoint), std::move(opened), options, memories);
  });
  agree_on_limits();
  connect(openings);
  peers.together([&] { model_->load(options); });

  const auto sizes = peers.exchange(std::array{model_->weights.bytes(), model_->placed->cache_bytes()});
  for (int rank = 0; rank < peers.size(); ++rank)
    model_->ranks.push_back({openings[rank].host.text(), openings[rank].device.text(), sizes[rank][0], sizes[rank][1]});
  model_->load_seconds = clock.seconds();
  last_order_ = std::chrono::steady_clock::now();
}

// Pages and states have the same numbers on every rank, so all have as many as the one with least room.
void Rank::agree_on_limits() {
  Limits& limits = model_->placed->limits;
  for (const Limits& other : peers_->exchange(limits)) {
    for (int Limits::*const limit :
         {&Limits::batch_tokens, &Limits::logit_rows, &Limits::positions, &Limits::pages, &Limits::snapshots})
      limits.*limit = std::min(limits.*limit, other.*limit);
  }
}

// A library needs a card of its own vendor for each rank.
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

void Rank::send_order() {
  peers_->broadcast(order_);
  if (order_[0] != kStep) peers_->exchange(0);  // a broadcast alone may succeed with nobody listening
  last_order_ = std::chrono::steady_clock::now();
}

void Rank::enqueue(const StepPlan& plan) {
  watched([&] {
    model_->runner.enqueue(plan, [&](uint64_t key) {
      write_step(order_, plan.items, key);
      send_order();
    });
  });
}

StepResult Rank::collect() {
  StepResult result;
  watched([&] { result = model_->runner.collect(); });
  return result;
}

std::chrono::steady_clock::time_point Rank::send_heartbeat() {
  const std::chrono::milliseconds interval(std::min(static_cast<int>(250 * peers_->timeout()), 1000));
  if (std::chrono::steady_clock::now() >= last_order_ + interval) {
    order_ = {kHeartbeat};
    send_order();
  }
  return last_order_ + interval;
}

void Rank::shut_down_others() {
  order_ = {kShutdown};
  send_order();
}

// As on rank 0, one step stays in flight while the next is awaited.
void Rank::follow() {
  for (int in_flight = 0;;) {
    peers_->broadcast(order_);
    const bool is_step = order_[0] == kStep;
    if (is_step) {
      watched([&] { model_->runner.follow(items_of(order_), key_of(order_)); });
      ++in_flight;
    }
    for (; in_flight > (is_step ? 1 : 0); --in_flight) collect();
    if (!is_step) peers_->exchange(0);
    if (order_[0] == kShutdown) return;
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
