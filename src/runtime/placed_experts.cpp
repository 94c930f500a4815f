#include "runtime/placed_experts.h"

#include "ops/rows/copy.h"
#include "ops/transfer/collectives.h"

namespace anywarp {

void PlacedExperts::precede(PlacedExperts& next) {
  if (!held_.on_host || !next.held_.on_host) return;
  next_ = &next;
  next.turn_ = turn_ + 1;
}

// A rank numbers its experts from 0.
ops::Routes PlacedExperts::route(const Step& step, const Tensor& x) const {
  ops::Routes routes = router_(step, x);
  if (first_ > 0) ops::renumber(routes.ids, first_, count_);
  return routes;
}

// The card's part is queued before the host starts on its own, so the two overlap.
void PlacedExperts::add_to(const Step& step, const Tensor& residual, const Tensor& x, const Tensor& routed_by,
                           const std::function<void()>& add_shared) const {
  if (ranks_ != nullptr && !ranks_->leads()) ops::clear(residual);  // the sum must have it once
  const ops::Routes routes = route(step, routed_by);
  if (step.hooks.routes) step.hooks.routes(routes);
  const bool streams = held_.on_host && offload_->streams(step.tokens());
  const bool host_computes = held_.on_host && !streams;
  if (host_computes) offload_->link().start({x, routes.ids, routes.weights});
  // The residual stream changes little in one layer, so the next router mostly chooses the same from this input.
  if (next_ != nullptr && offload_->link().takes_guesses(x))
    offload_->link().send_guess(next_->turn_, next_->route(step, routed_by).ids);
  ops::experts(step.workspace, residual, x, routes, held_.here, count_,
               {streams ? offload_->stream() : nullptr, &held_.on_host});
  add_shared();
  if (host_computes) {
    offload_->link().finish_adding(step.workspace, residual, [this](const std::vector<Tensor>& sent) {
      return compute_on_host(sent[0], {sent[1], sent[2]});
    });
  }
  if (ranks_ != nullptr) ranks_->sum(residual);
}

Tensor PlacedExperts::compute_on_host(const Tensor& x, const ops::Routes& routes) const {
  ops::HostLink& link = offload_->link();
  Tensor sums = link.workspace().take(DType::kFloat32, x.shape());
  link.host().zero(sums.data(), sums.bytes());
  ops::Guesses guesses;
  if (link.takes_guesses(x) && turn_ > 0) guesses.own = link.guess(turn_);
  if (link.takes_guesses(x) && next_ != nullptr)
    guesses = {guesses.own, link.guess(next_->turn_), &next_->held_.on_host};
  ops::experts_on_cpu(link.workspace(), sums, x, routes, held_.on_host, guesses);
  return sums;
}

}  // namespace anywarp
