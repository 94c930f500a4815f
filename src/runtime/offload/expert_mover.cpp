#include "runtime/offload/expert_mover.h"

#include <algorithm>
#include <bitset>
#include <numeric>
#include <set>

#include "core/log.h"
#include "ops/dispatch.h"
#include "ops/moe/expert_cache.h"

namespace anywarp {
namespace {

// One move is allowed for so many experts that the host reads. A move takes two crossings, so a bus with a sixteenth of
// the host's bandwidth keeps up.
constexpr float kReadsPerMove = 32;
constexpr float kMostCredit = 2;

// Fewer steps say too little to be kept. A long run is saved now and then, in case it is killed.
constexpr int64_t kLeastSavedSteps = 64;
constexpr int64_t kMostUnsavedSteps = 16384;

void await_move(ExpertMover::Layer& layer) {
  if (std::exchange(layer.is_moving, false)) layer.moved->wait();
}

}  // namespace

ExpertMover::ExpertMover(Device& card)
    : card_(*ops::gpu_of(card)), tables_(std::make_shared<Storage>(card)), exchange_(card) {}

// The card must not write to memory that has been freed.
ExpertMover::~ExpertMover() {
  try {
    for (Layer& layer : layers_) await_move(layer);
    if (unsaved_steps_ >= kLeastSavedSteps) save();
  } catch (const std::exception& error) {
    log(LogLevel::kDebug, "{}", error.what());
  }
}

ExpertMover::Layer& ExpertMover::add(std::string name, const ops::Experts& on_card, const ops::Experts& on_host,
                                     int64_t all_experts) {
  const int64_t own = on_card.count() + on_host.count();
  std::vector<int32_t> places(all_experts);
  std::iota(places.begin(), places.end(), 0);
  const Tensor table = Tensor::append_to(tables_, DType::kInt32, {all_experts});
  exchange_.declare(on_card, on_host);
  card_.dry_run([&] { ops::exchange_rows(table, 0, 1); });
  return layers_.emplace_back(Layer{.name = std::move(name),
                                    .on_card = on_card,
                                    .on_host = on_host,
                                    .counts = RouteCounts(own),
                                    .index = layers_.size(),
                                    .places = places,
                                    .ids = {places.begin(), places.begin() + own},
                                    .card_places = table});
}

void ExpertMover::allocate() {
  if (layers_.empty()) return;
  tables_->allocate();
  exchange_.allocate();
  for (Layer& layer : layers_) {
    layer.card_places.upload(layer.places.data());
    layer.moved = card_.make_event();
  }
}

void ExpertMover::pin_host_experts() {
  std::set<const Storage*> storages;
  for (const Layer& layer : layers_) {
    for (const ops::Experts::Slice& slice : layer.on_host.slices) storages.insert(&slice.down.tensor().storage());
  }
  for (const Storage* storage : storages) pins_.push_back(card_.pin(storage->data(), storage->bytes()));
  if (std::ranges::count(pins_, nullptr) > 0)
    log(LogLevel::kInfo, "The driver would not pin the host's experts, so a step waits for each one that moves.");
}

void ExpertMover::start(const std::string& model, int64_t routes_per_token, bool pins) {
  if (layers_.empty()) return;
  if (pins) pin_host_experts();
  RouteHistory::Counts known = history_.emplace(model).read();
  for (Layer& layer : layers_) {
    std::vector<float>& counts = known[layer.name];
    if (counts.size() != layer.ids.size()) continue;
    std::vector<int32_t> ranked = layer.ids;
    std::ranges::stable_sort(ranked, std::greater<>(), [&](int32_t id) { return counts[id]; });
    const auto is_on_card = [&](int32_t id) { return layer.places[id] < layer.on_card.count(); };
    auto idle = ranked.rbegin();
    for (const int32_t busy : std::span(ranked).first(layer.on_card.count())) {
      if (is_on_card(busy)) continue;
      idle = std::find_if(idle, ranked.rend(), is_on_card);
      move(layer, {busy, *idle});
      await_move(layer);  // the next may evict it from the host's memory
    }
    layer.counts.start_from(std::move(counts), routes_per_token);
  }
}

void ExpertMover::save() const {
  RouteHistory::Counts counts;
  for (const Layer& layer : layers_) counts[layer.name] = layer.counts.lasting();
  if (history_) history_->write(std::move(counts));
}

void ExpertMover::begin_step(bool needs_all) {
  if (layers_.empty()) return;
  consider_passed_layer();
  for (size_t index = 0; index < (needs_all ? layers_.size() : 1); ++index) await_move(layers_[index]);
  if (++unsaved_steps_ < kMostUnsavedSteps) return;
  save();
  unsaved_steps_ = 0;
}

// The next layer's move began a whole step ago, so it is long done.
void ExpertMover::await_routes(const Layer& layer) {
  consider_passed_layer();
  if (layer.index + 1 < layers_.size()) await_move(layers_[layer.index + 1]);
}

void ExpertMover::take_routes(Layer& layer, const Tensor& ids) {
  const std::span<int32_t> routes(ids.data<int32_t>(), ids.count());
  layer.counts.add(routes, ids.size(0));
  std::bitset<kMaxExperts> read;
  for (int32_t& id : routes) {
    id = layer.places[id];
    read[id] = layer.on_host.holds(id);
  }
  credit_ = std::min(credit_ + static_cast<float>(read.count()) / kReadsPerMove, kMostCredit);
  passed_ = &layer;
}

void ExpertMover::consider_passed_layer() {
  Layer* const layer = std::exchange(passed_, nullptr);
  if (layer == nullptr || credit_ < 1) return;
  const std::span<const int32_t> ids = layer->ids;
  const int64_t on_card = layer->on_card.count();
  if (const auto pair = layer->counts.worth_exchanging(ids.first(on_card), ids.subspan(on_card))) {
    credit_ -= 1;
    move(*layer, *pair);
  }
}

void ExpertMover::move(Layer& layer, RouteCounts::Pair pair) {
  const int32_t on_card = layer.places[pair.idle];
  const int32_t on_host = layer.places[pair.busy];
  int64_t member = on_host - layer.on_host.first;
  if (layer.on_host.cache) member = layer.on_host.cache->replace(member, pair.idle);
  exchange_.beside_queue(*layer.moved, [&] {
    exchange_.exchange(layer.on_card, on_card, layer.on_host, member);
    ops::exchange_rows(layer.card_places, pair.busy, pair.idle);
    for (const ops::Experts::Biases* biases : {&layer.on_card.biases, &layer.on_host.biases}) {
      for (const Tensor* table : {&biases->gate_up, &biases->down, &biases->up}) {
        if (*table) ops::exchange_rows(*table, on_card, on_host);
      }
    }
  });
  layer.is_moving = true;
  std::swap(layer.places[pair.busy], layer.places[pair.idle]);
  std::swap(layer.ids[on_card], layer.ids[on_host]);
  ++moves_;
}

}  // namespace anywarp
