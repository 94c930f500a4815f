#pragma once

#include <atomic>
#include <deque>

#include "ops/moe/expert_exchange.h"
#include "runtime/offload/route_counts.h"
#include "runtime/offload/route_history.h"

namespace anywarp {

// Keeps the busiest experts of each divided layer on the card. An expert has a place: the card's are the first, and the
// host's follow. Kernels know only places, so routes are looked up in a table first.
//
// Two experts change places just after a step has passed their layer, while the other layers are computed. What moves
// depends only on the routes so far, never on timing.
class ExpertMover {
 public:
  struct Layer {
    std::string name;
    ops::Experts on_card;
    ops::Experts on_host;
    RouteCounts counts;
    size_t index;                 // among the mover's layers
    std::vector<int32_t> places;  // by id. Other ranks' experts have places past the host's
    std::vector<int32_t> ids;     // by place
    Tensor card_places;           // `places` on the card
    std::unique_ptr<Event> moved;
    bool is_moving = false;
  };

  explicit ExpertMover(Device& card);
  ~ExpertMover();
  ExpertMover(const ExpertMover&) = delete;
  ExpertMover& operator=(const ExpertMover&) = delete;

  // In the order in which steps run them. `all_experts` counts those of other ranks too.
  Layer& add(std::string name, const ops::Experts& on_card, const ops::Experts& on_host, int64_t all_experts);

  int64_t card_bytes() const { return tables_->bytes() + exchange_.bytes(); }
  void allocate();

  // Once weights and kernels are loaded: puts the experts on the card that were busiest in earlier runs of `model`.
  // With `pins` it pins the host's memory first, without which the copies would hold up the calling thread.
  void start(const std::string& model, int64_t routes_per_token, bool pins);

  // With `needs_all`, the step may use any layer's experts at once. Otherwise it calls the next two for each layer.
  void begin_step(bool needs_all);
  // When the card has been given the layer's work, and the host waits for its own.
  void await_routes(const Layer& layer);
  // Counts the routes, and replaces their ids by places. `ids` is on the host.
  void take_routes(Layer& layer, const Tensor& ids);

  int64_t moves() const { return moves_; }  // safe from any thread

 private:
  void consider_passed_layer();
  void move(Layer& layer, RouteCounts::Pair pair);
  void pin_host_experts();
  void save() const;

  GpuDevice& card_;
  std::shared_ptr<Storage> tables_;
  ops::ExpertExchange exchange_;
  std::deque<Layer> layers_;
  std::vector<std::shared_ptr<void>> pins_;
  Layer* passed_ = nullptr;  // its routes are counted, but not yet acted on
  float credit_ = 0;         // the moves that may be made now
  std::optional<RouteHistory> history_;
  int64_t unsaved_steps_ = 0;
  std::atomic<int64_t> moves_ = 0;
};

}  // namespace anywarp
