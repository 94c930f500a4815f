#include "runtime/placed_experts.h"

#include <algorithm>

#include "ops/rows/copy.h"
#include "ops/transfer/collectives.h"

namespace anywarp {

PlacedExperts::PlacedExperts(Weights::LayerExperts held, const Split& split, Router router, Offload* offload,
                             ops::Collectives* ranks)
    : held_(std::move(held)),
      count_(static_cast<int>(split.axis.groups)),
      first_(static_cast<int>(split.share.groups.first)),
      router_(std::move(router)),
      offload_(offload),
      ranks_(ranks) {
  if (held_.here && held_.on_host && offload_->mover() != nullptr)
    moving_ = &offload_->mover()->add(held_.name, held_.here, held_.on_host, count_);
}

void PlacedExperts::precede(PlacedExperts& next) {
  if (!held_.on_host || !next.held_.on_host) return;
  next_ = &next;
  next.turn_ = turn_ + 1;
}

// A rank numbers its experts from 0.
ops::Routes PlacedExperts::route(const Step& step, const Input& x) const {
  ops::Routes routes = router_(step, x);
  if (first_ > 0) ops::renumber(routes.ids, first_, count_);
  return routes;
}

// The kernels for one token have a norm built in, which saves a launch.
bool PlacedExperts::fuses_norm(const Step& step) const {
  return step.tokens() == 1 && step.workspace.device().is_gpu() && !held_.on_host && ranks_ == nullptr;
}

// The card's part is queued before the host starts on its own, so the two overlap.
void PlacedExperts::add_to(const Step& step, const Tensor& residual, const Input& input, const Input& routed_by,
                           const std::function<void()>& add_shared) const {
  const Tensor& x = input.x;
  if (ranks_ != nullptr && !ranks_->leads()) ops::clear(residual);  // the sum must have it once
  const ops::Routes routes = route(step, routed_by);
  if (step.hooks.routes) step.hooks.routes(routes);
  const bool streams = held_.on_host && offload_->streams(step.tokens());
  const bool host_computes = held_.on_host && !streams;
  if (host_computes) offload_->link().start({x, routes.ids, routes.weights});
  // The residual stream changes little in one layer, so the next router mostly chooses the same from this input.
  if (next_ != nullptr && offload_->link().takes_guesses(x))
    offload_->link().send_guess(next_->turn_, next_->route(step, routed_by).ids);
  // The host has the ids, and looks their places up itself. So it does not wait for this.
  if (moving_ != nullptr) ops::look_up(routes.ids, moving_->card_places);
  ops::experts(step.workspace, residual, x, routes, held_.here, count_,
               {streams ? offload_->stream() : nullptr, &held_.on_host}, input.norm);
  add_shared();
  if (host_computes) {
    if (moving_ != nullptr) {
      Device& card = residual.device();
      card.host_callback([this, &card] { card.execute([&] { offload_->mover()->await_routes(*moving_); }); });
    }
    offload_->link().finish_adding(step.workspace, residual, [this](const std::vector<Tensor>& sent) {
      return compute_on_host(sent[0], {sent[1], sent[2]});
    });
  }
  if (ranks_ != nullptr) ranks_->sum(residual);
}

ops::Guess PlacedExperts::guess() const {
  return {offload_->link().guess(turn_), &held_.on_host,
          moving_ != nullptr ? std::span(moving_->places) : std::span<int32_t>()};
}

Tensor PlacedExperts::compute_on_host(const Tensor& x, const ops::Routes& routes) const {
  ops::HostLink& link = offload_->link();
  link.host().execute([&] {
    if (moving_ != nullptr) offload_->mover()->take_routes(*moving_, routes.ids);
    offload_->count_host_routes(std::ranges::count_if(std::span(routes.ids.data<int32_t>(), routes.ids.count()),
                                                      [&](int32_t id) { return held_.on_host.holds(id); }));
  });
  Tensor sums = link.workspace().take(DType::kFloat32, x.shape());
  link.host().zero(sums.data(), sums.bytes());
  ops::Guesses guesses;
  if (link.takes_guesses(x) && turn_ > 0) guesses.own = guess();
  if (link.takes_guesses(x) && next_ != nullptr) guesses.next = next_->guess();
  ops::experts_on_cpu(link.workspace(), sums, x, routes, held_.on_host, guesses);
  return sums;
}

}  // namespace anywarp
